package console

import (
	"context"
	"fmt"
	"strings"

	"github.com/chromedp/cdproto/network"
	cdppage "github.com/chromedp/cdproto/page"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
)

// shows fails unless the page shows all of the texts now. Unlike see, it does not wait for them.
func (b *browser) shows(texts ...string) {
	b.t.Helper()
	b.wantTexts(true, texts)
}

// lacks fails if the page shows any of the texts.
func (b *browser) lacks(texts ...string) {
	b.t.Helper()
	b.wantTexts(false, texts)
}

func (b *browser) wantTexts(want bool, texts []string) {
	b.t.Helper()
	b.see(" ")
	for shown := b.text(); len(texts) > 0; texts = texts[1:] {
		if strings.Contains(shown, texts[0]) != want {
			b.t.Fatalf("whether the page shows %q must be %v:\n%s", texts[0], want, shown)
		}
	}
}

// paste gives a field its value at once.
func (b *browser) paste(name, text string) {
	b.t.Helper()
	b.eval(fmt.Sprintf(`document.querySelector("[name=%s]").value = %q`, name, text))
}

// centre returns where a control is in the window.
func (b *browser) centre(text string) (x, y float64) {
	b.t.Helper()
	b.control(text)
	_, _ = fmt.Sscan(b.eval(`(r => (r.x + r.width / 2) + " " + (r.y + r.height / 2))(document.activeElement.getBoundingClientRect())`), &x, &y)
	return x, y
}

func browserEnterIn(field string) chromedp.Action[chromedp.Void] {
	return chromedp.SendKeys(chromedp.CSS("[name="+field+"]"), "\r")
}

func clickOn(path string) chromedp.Action[chromedp.Void] { return chromedp.Click(path) }

// clicks clicks a point once for each count: 1 for a first click, and 2 for the second of a double-click.
func clicks(x, y float64, counts ...int) chromedp.Action[chromedp.Void] {
	return chromedp.Func(func(ctx context.Context, _ *chromedp.Target) (err error) {
		for i := 0; i < len(counts) && err == nil; i++ {
			_, err = chromedp.Run(ctx, chromedp.MouseClickXY(x, y, chromedp.ClickCount(counts[i])))
		}
		return err
	})
}

func (b *browser) call(what string, f func(ctx context.Context) error) {
	b.t.Helper()
	browserRun(b, what, chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error { return f(ctx) }))
}

// delayAnswers has each answer take some milliseconds longer, as on a slow network.
func (b *browser) delayAnswers(millis float64) {
	b.t.Helper()
	b.call("slowing the network", func(ctx context.Context) error {
		_, err := chromedp.Call(ctx, network.EmulateNetworkConditionsByRule, network.EmulateNetworkConditionsByRuleParams{
			MatchedNetworkConditions: []*network.Conditions{{Latency: millis, DownloadThroughput: -1, UploadThroughput: -1}},
		})
		return err
	})
}

// newTab returns another tab, with the same cookies.
func (b *browser) newTab() *browser {
	ctx, closeTab := chromedp.NewContext(b.ctx)
	b.t.Cleanup(closeTab)
	tab := &browser{t: b.t, ctx: ctx}
	if err := chromedp.Listen(ctx, b.record); err != nil {
		b.t.Fatal(err)
	}
	return tab
}

func (b *browser) toFront() {
	b.t.Helper()
	b.call("switching tabs", func(ctx context.Context) error {
		_, err := chromedp.Call(ctx, cdppage.BringToFront, struct{}{})
		return err
	})
}

// inFrame returns a browser whose eval, text and see are of the page's one frame.
func (b *browser) inFrame() *browser { return &browser{t: b.t, ctx: b.ctx, framed: true} }

// evaluate runs a script in the page or its frame, and waits for a promise.
func (b *browser) evaluate(expression string) chromedp.Action[string] {
	return func(ctx context.Context, _ *chromedp.Target) (string, error) {
		options := []chromedp.EvaluateOption{chromedp.EvalAwaitPromise}
		if b.framed {
			tree, err := chromedp.Call(ctx, cdppage.GetFrameTree, struct{}{})
			if err != nil || len(tree.FrameTree.ChildFrames) != 1 {
				return "", fmt.Errorf("finding the frame: %w", err)
			}
			world, err := chromedp.Call(ctx, cdppage.CreateIsolatedWorld, cdppage.CreateIsolatedWorldParams{FrameID: tree.FrameTree.ChildFrames[0].Frame.ID})
			if err != nil {
				return "", err
			}
			options = append(options, func(p *runtime.EvaluateParams) { p.ContextID = world.ExecutionContextID })
		}
		return chromedp.Run(ctx, chromedp.Evaluate[string](expression, options...))
	}
}

// tolerate keeps a browser's error from failing the test if it contains one of the texts.
func (b *browser) tolerate(texts ...string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.tolerated = texts
}

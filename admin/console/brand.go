package console

import (
	"crypto/sha256"
	"fmt"
	"image/color"
	"math"
)

// A Brand is the operator's own name, logo and colour for the portal. The zero value is the default look.
type Brand struct {
	Name string
	// Logo is an image of the media type LogoType.
	Logo     []byte
	LogoType string
	// Color is the accent colour. Its alpha is 0 if none was configured.
	Color color.RGBA
	// FrameAncestors are the origins that may show the portal in a frame.
	FrameAncestors []string
	// PublicCatalogue shows the event types to visitors who have no link.
	PublicCatalogue bool
}

// version is a hash of the brand's style sheet and logo.
func (b Brand) version() string {
	return fmt.Sprintf("%.4x", sha256.Sum256(append(b.styles(), b.Logo...)))
}

// The backgrounds that give text the least contrast: the darkest in the light theme, and the lightest in the
// dark theme. They must match base.css.
var (
	lightSurface = color.RGBA{0xf4, 0xf5, 0xf8, 0xff}
	darkSurface  = color.RGBA{0x17, 0x1a, 0x21, 0xff}
	white        = color.RGBA{0xff, 0xff, 0xff, 0xff}
	black        = color.RGBA{0, 0, 0, 0xff}
)

// linkContrast is the minimum contrast ratio for links. It is above the 4.5 that WCAG requires for text,
// because a badge shows the same colour on a background that is tinted with it.
const linkContrast = 5.6

// styles returns the style sheet that overrides the default colours. Buttons use the brand's colour unchanged.
// For links and chart bars it is darkened or lightened just enough to be legible in each theme.
func (b Brand) styles() []byte {
	if b.Color.A == 0 {
		return nil
	}
	onColor := white
	if contrast(b.Color, white) < 4.5 {
		onColor = black
	}
	readable := func(least float64) string {
		return "light-dark(" + hex(mixUntil(b.Color, black, lightSurface, least)) + ", " + hex(mixUntil(b.Color, white, darkSurface, least)) + ")"
	}
	return fmt.Appendf(nil, ":root { --solid: %s; --on-solid: %s; --accent: %s; --bar-good: %s; }\n",
		hex(b.Color), hex(onColor), readable(linkContrast), readable(3))
}

func hex(c color.RGBA) string { return fmt.Sprintf("#%02x%02x%02x", c.R, c.G, c.B) }

// mixUntil moves c towards another colour until it has enough contrast with a background.
func mixUntil(c, towards, background color.RGBA, least float64) color.RGBA {
	mixed := c
	for percent := 1; percent <= 100 && contrast(mixed, background) < least; percent++ {
		mix := func(from, to uint8) uint8 { return uint8((int(from)*(100-percent) + int(to)*percent) / 100) }
		mixed.R, mixed.G, mixed.B = mix(c.R, towards.R), mix(c.G, towards.G), mix(c.B, towards.B)
	}
	return mixed
}

// contrast returns the contrast ratio of two colours as WCAG 2 defines it, from 1 to 21.
func contrast(a, b color.RGBA) float64 {
	x, y := luminance(a)+0.05, luminance(b)+0.05
	return max(x, y) / min(x, y)
}

func luminance(c color.RGBA) float64 {
	linear := func(channel uint8) float64 {
		value := float64(channel) / 255
		if value <= 0.04045 {
			return value / 12.92
		}
		return math.Pow((value+0.055)/1.055, 2.4)
	}
	return 0.2126*linear(c.R) + 0.7152*linear(c.G) + 0.0722*linear(c.B)
}

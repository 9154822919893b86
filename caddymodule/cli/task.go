package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/caddywebhooks/caddy-webhooks/outbound/store"
)

type taskRow struct {
	ID     string
	Status store.TaskStatus
	Data   struct{ MessagesSent int }
}

// startTask starts a background task, and prints it.
func (g *gatewayClient) startTask(path string, body []byte, wait bool) error {
	answer, err := g.call(http.MethodPost, path, body)
	if err == nil && wait {
		answer, err = g.awaitTask(answer)
	}
	if err != nil {
		return err
	}
	return show(g, answer, func(t taskRow) [][]string {
		return [][]string{{"TASK", "STATUS", "SCHEDULED"}, {t.ID, string(t.Status), fmt.Sprint(t.Data.MessagesSent)}}
	})
}

func (g *gatewayClient) awaitTask(answer json.RawMessage) (_ json.RawMessage, err error) {
	for {
		var t taskRow
		if err := json.Unmarshal(answer, &t); err != nil || t.Status == store.Finished {
			return answer, err
		}
		if t.Status == store.Failed {
			return nil, errors.New("the endpoint was disabled or deleted before all were scheduled")
		}
		time.Sleep(200 * time.Millisecond)
		if answer, err = g.call(http.MethodGet, apiPath("/background-task/%s", t.ID), nil); err != nil {
			return nil, err
		}
	}
}

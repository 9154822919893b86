package upgrade

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/url"

	"github.com/caddywebhooks/caddy-webhooks/inbound"
	"github.com/caddywebhooks/caddy-webhooks/inbound/store"
	"github.com/caddywebhooks/caddy-webhooks/internal/database"
	"github.com/caddywebhooks/caddy-webhooks/internal/timeid"
)

// An oldEndpoint is a queue as schema 1 has it.
type oldEndpoint struct {
	id              timeid.ID
	source, address string
}

func scanEndpoint(r database.Row) (e oldEndpoint, err error) {
	var upstream, text string
	if err := r.Scan(&e.id, &upstream, &text); err != nil {
		return e, err
	}
	var options struct {
		Queue struct {
			Source string `json:"source"`
		} `json:"queue"`
	}
	u, err := url.Parse(upstream)
	if err := cmp.Or(err, json.Unmarshal([]byte(text), &options)); err != nil {
		return e, err
	}
	e.source, e.address = options.Queue.Source, inbound.AddressOf(u)
	return e, nil
}

// makeDestinations deletes the application, makes a destination for each of its
// endpoints, and stores the plan for their webhooks. Endpoints of one source with
// one address become one destination.
//
// The endpoints stay until their webhooks have moved. A dispatcher of either release
// would take a deleted endpoint's backlog for history, which retention removes.
func makeDestinations(tx *database.Tx) error {
	tx.Lock(advisoryLock)
	var application timeid.ID
	if err := tx.Get(`SELECT id FROM applications WHERE uid = ?`, queueApplication).Scan(&application); errors.Is(err, database.ErrNoRows) {
		return nil // another node was quicker
	} else if err != nil {
		return err
	}
	endpoints, err := database.All(tx, scanEndpoint, `SELECT id, url, options FROM endpoints WHERE application = ? ORDER BY id`, application)
	if err != nil {
		return err
	}
	declared := make([]inbound.Declaration, len(endpoints))
	for i, e := range endpoints {
		declared[i] = inbound.Declaration{Source: e.source, Address: e.address, Block: i}
	}
	bound, destinations := inbound.Bind(nil, declared, timeid.New)
	for _, d := range destinations {
		store.InsertDestination(tx, d)
	}
	queues := []queue{}
	for i, e := range endpoints {
		queues = append(queues, queue{e.id, bound[i], e.source})
	}
	tx.Exec(`DELETE FROM applications WHERE id = ?`, application)
	plan, err := json.Marshal(queues)
	database.PutSetting(tx, planSetting, plan)
	return err
}

package caddymodule

import (
	"errors"
	"fmt"
	"image/color"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/caddywebhooks/caddy-webhooks/admin/console"
)

const maxLogo = 512 << 10

// PortalConfig brands webhook_portal, and says where it may be embedded.
type PortalConfig struct {
	// The name at the top of each page. Default: Webhooks.
	Name string `json:"name,omitempty"`
	// The path of an SVG, PNG, JPEG or WebP file of at most 512 KiB. It is read when the config loads.
	// Default: no logo.
	Logo string `json:"logo,omitempty"`
	// The colour of buttons and links, as #rrggbb. Default: the console's.
	Color string `json:"color,omitempty"`
	// The origins that may show the portal in a frame, such as https://app.example.com
	// or https://*.example.com. Default: none.
	FrameAncestors []string `json:"frame_ancestors,omitempty"`
	// Shows the event types, and how to verify a webhook, to anyone at <portal>/catalogue. Default: false.
	PublicCatalogue bool `json:"public_catalogue,omitempty"`
}

func portalOptions(c *PortalConfig) []option {
	return []option{
		textOption("name", "<text>, in quotes if it has spaces", &c.Name),
		textOption("logo", "<file>", &c.Logo),
		textOption("color", `"#rrggbb", in quotes, as # begins a comment`, &c.Color),
		listOption("frame_ancestors", "<origin>…", &c.FrameAncestors),
		flagOption("public_catalogue", &c.PublicCatalogue),
	}
}

var (
	colorForm = regexp.MustCompile(`^#?[0-9a-fA-F]{6}$`)
	// originForm matches the sources that frame-ancestors takes in a Content-Security-Policy, except those
	// with a path and a bare *.
	originForm = regexp.MustCompile(`^https?://(\*\.)?[a-zA-Z0-9-]+(\.[a-zA-Z0-9-]+)*(:[0-9]{1,5})?$`)
	logoTypes  = map[string]string{".svg": "image/svg+xml", ".png": "image/png", ".jpg": "image/jpeg", ".jpeg": "image/jpeg", ".webp": "image/webp"}
)

func (c *PortalConfig) resolve() (b console.Brand, err error) {
	if c == nil {
		return b, nil
	}
	b.PublicCatalogue = c.PublicCatalogue
	err = errors.Join(
		resolveOptional("portal: name", c.Name, func(text string) error {
			b.Name = text
			return checkShownName("it", text)
		}),
		resolveOptional("portal: logo", c.Logo, func(path string) (err error) {
			b.Logo, b.LogoType, err = readLogo(path)
			return err
		}),
		resolveOptional("portal: color", c.Color, func(text string) error {
			if !colorForm.MatchString(text) {
				return fmt.Errorf("%q is not a colour such as \"#0a7d55\"", text)
			}
			b.Color = color.RGBA{A: 0xff}
			_, err := fmt.Sscanf(strings.TrimPrefix(text, "#"), "%02x%02x%02x", &b.Color.R, &b.Color.G, &b.Color.B)
			return err
		}),
	)
	for _, origin := range c.FrameAncestors {
		err = errors.Join(err, resolveRequired("portal: frame_ancestors", origin, func(text string) error {
			if text = strings.TrimSuffix(text, "/"); !originForm.MatchString(text) {
				return fmt.Errorf("%q is not an origin such as https://app.example.com or https://*.example.com", text)
			}
			b.FrameAncestors = append(b.FrameAncestors, text)
			return nil
		}))
	}
	return b, err
}

func readLogo(path string) (content []byte, mediaType string, err error) {
	if mediaType = logoTypes[strings.ToLower(filepath.Ext(path))]; mediaType == "" {
		return nil, "", errors.New("the file's name must end in .svg, .png, .jpg or .webp")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, "", err
	}
	defer func() { _ = file.Close() }()
	if content, err = io.ReadAll(io.LimitReader(file, maxLogo+1)); err == nil && (len(content) == 0 || len(content) > maxLogo) {
		err = fmt.Errorf("the file must have from 1 byte to %d KiB", maxLogo>>10)
	}
	return content, mediaType, err
}

package testrig

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
)

var initdbOptions = []string{"-U", "postgres", "-A", "trust", "-E", "UTF8", "--locale=C", "--no-sync"}

// initData fills the server's empty data folder. Running initdb is slow, so its
// result is kept in the user's cache folder, and later servers start from a copy.
func (p *Postgres) initData() error {
	template, err := p.templatePath()
	if err != nil {
		return p.initdb() // there is no cache folder
	}
	if _, err := os.Stat(template); err != nil {
		if err := p.initdb(); err != nil {
			return err
		}
		p.saveTemplate(template)
		return nil
	}
	if err := os.CopyFS(p.dir, os.DirFS(template)); err != nil {
		return fmt.Errorf("copying %s, which is safe to delete: %w", template, err)
	}
	return p.chownData()
}

func (p *Postgres) initdb() error {
	if err := p.chownData(); err != nil {
		return err
	}
	if out, err := p.command("initdb", append([]string{"-D", p.dir}, initdbOptions...)...).CombinedOutput(); err != nil {
		return fmt.Errorf("initdb: %w\n%s", err, out)
	}
	return nil
}

// templatePath is where the result of initdb is kept. It changes when PostgreSQL is upgraded.
func (p *Postgres) templatePath() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	program, err := os.Stat(filepath.Join(p.bin, "initdb"))
	if err != nil {
		return "", err
	}
	key := sha256.Sum256(fmt.Append(nil, p.bin, program.ModTime().Unix(), initdbOptions))
	return filepath.Join(cache, "caddy-webhooks", fmt.Sprintf("initdb-%x", key[:8])), nil
}

// saveTemplate copies the data folder to path. The copy gets that name only once it is
// whole, as other test processes may be looking for it. A failure only costs them time.
func (p *Postgres) saveTemplate(path string) {
	if os.MkdirAll(filepath.Dir(path), 0o755) != nil {
		return
	}
	partial, err := os.MkdirTemp(filepath.Dir(path), "partial-")
	if err != nil {
		return
	}
	if os.CopyFS(partial, os.DirFS(p.dir)) != nil || os.Rename(partial, path) != nil {
		_ = os.RemoveAll(partial)
	}
}

// chownData gives the data folder to the user whom the server runs as.
func (p *Postgres) chownData() error {
	if p.owner == nil {
		return nil
	}
	return filepath.WalkDir(p.dir, func(path string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		return os.Chown(path, p.owner.uid, p.owner.gid)
	})
}

// An account is a user of the operating system.
type account struct{ uid, gid int }

func lookUpAccount(name string) (*account, error) {
	found, err := user.Lookup(name)
	if err != nil {
		return nil, err
	}
	uid, _ := strconv.Atoi(found.Uid)
	gid, _ := strconv.Atoi(found.Gid)
	return &account{uid, gid}, nil
}

package main

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"aead.dev/minisign"

	"github.com/edgespool/edgespool/agent/config"
	"github.com/edgespool/edgespool/agent/config/option"
	"github.com/edgespool/edgespool/agent/remote/signed"
	"github.com/edgespool/edgespool/cmd/edgespool/setup"
	"github.com/edgespool/edgespool/spool"
)

const passwordVariable = "EDGESPOOL_KEY_PASSWORD"

// keyFlag is embedded by the commands that need the secret key.
type keyFlag struct {
	Key string `placeholder:"FILE" help:"The secret key, in minisign's format; by default minisign's own, .minisign/minisign.key in your home folder. Its password is asked for, or taken from $$EDGESPOOL_KEY_PASSWORD."`
}

func (f keyFlag) path() (string, error) {
	if f.Key != "" {
		return f.Key, nil
	}
	home, err := os.UserHomeDir()
	return filepath.Join(home, ".minisign", "minisign.key"), err
}

func (f keyFlag) read(c *console) (key minisign.PrivateKey, err error) {
	path, err := f.path()
	if err != nil {
		return key, err
	}
	text, err := option.Path(path).ReadText(signed.MaxSize)
	if errors.Is(err, fs.ErrNotExist) {
		return key, misusef("there is no key %s; make one with edgespool key, or name yours with --key", path)
	} else if err != nil {
		return key, err
	}
	if text = bytes.TrimSpace(text); !minisign.IsEncrypted(text) {
		if key.UnmarshalText(text) != nil {
			return key, misusef("%s is no secret key in minisign's format", path)
		}
		return key, nil
	}
	password, err := askPassword(c, "The key's password: ")
	if err != nil {
		return key, err
	}
	if key, err = minisign.DecryptKey(password, text); err != nil {
		return key, misusef("the password of %s is wrong or missing; without a terminal, set %s", path, passwordVariable)
	}
	return key, nil
}

// askPassword returns "" if there is no variable and nobody to ask.
func askPassword(c *console, prompt string) (string, error) {
	if password, set := os.LookupEnv(passwordVariable); set || !isTerminal(c.in) {
		return password, nil
	}
	fmt.Fprint(c.log, prompt)
	defer fmt.Fprintln(c.log)
	return setup.ReadSecret(int(c.in.(*os.File).Fd()))
}

type keyCommand struct {
	keyFlag
}

func (*keyCommand) Help() string {
	return "It never replaces a key: for one that exists, it prints the public key again. Whoever has the secret key can configure your gateways, " +
		"so keep it off the web server, and keep a copy. As with minisign, a password takes 1 GiB of memory for a few seconds."
}

func (k *keyCommand) Run(c *console) error {
	path, err := k.path()
	if err != nil {
		return err
	}
	var key minisign.PrivateKey
	if _, err = os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		key, err = makeKey(c, path)
	} else {
		key, err = k.read(c)
	}
	if err == nil {
		_, err = fmt.Fprintf(c.out, "# At each gateway, under remote:\n  public_key: %s\n", key.Public())
	}
	return err
}

func makeKey(c *console, path string) (minisign.PrivateKey, error) {
	_, key, err := minisign.GenerateKey(rand.Reader)
	if err != nil {
		return key, err
	}
	password, err := askPassword(c, "A password for the new key, or Enter for none: ")
	if err != nil {
		return key, err
	}
	text, err := key.MarshalText()
	protection := "without a password"
	if password != "" {
		if again, err := askPassword(c, "The same again: "); err != nil || again != password {
			return key, cmp.Or(err, misusef("the passwords differ"))
		}
		text, err = minisign.EncryptKey(password, key)
		protection = "with its password"
	}
	if err := cmp.Or(err, os.MkdirAll(filepath.Dir(path), 0o700)); err != nil {
		return key, err
	}
	if err := config.WriteFile(path, append(text, '\n'), 0o600); err != nil {
		return key, err
	}
	fmt.Fprintf(c.log, "The secret key is in %s, %s.\n", path, protection)
	return key, spool.SyncDir(filepath.Dir(path))
}

type signCommand struct {
	Files []string `arg:"" name:"file" help:"A gateway's configuration. One that another of them includes is passed over, so *.yaml works."`
	keyFlag
}

func (*signCommand) Help() string {
	return "It checks each file, writes the hashes of the files that it names and that lie beside it or below into its section files, and signs it as FILE.minisig. " +
		"To send along a file that no key names, such as a schema's import, add its name and a colon to that section. If one file has a fault, none is signed."
}

func (s *signCommand) Run(c *console) error {
	drafts, err := s.prepare()
	if err != nil {
		return err
	}
	key, err := s.read(c)
	if err != nil {
		return err
	}
	public := key.Public().(minisign.PublicKey)
	for _, path := range s.Files {
		draft := drafts[path]
		if draft == nil {
			continue
		}
		signature := signed.Sign(key, filepath.Base(path), draft.Text, time.Now())
		parsed, err := signed.Parse(signature, public)
		if err != nil {
			return err
		}
		if err := replaceFile(path, draft.Text); err != nil {
			return err
		}
		if err := config.WriteFile(path+signed.Suffix, signature, 0o644); err != nil {
			return err
		}
		with := ""
		if len(draft.Files) > 0 {
			with = ", with " + strings.Join(draft.Files, ", ")
		}
		fmt.Fprintf(c.out, "%s is signed as %s%s.\n", path, parsed.ID, with)
		if len(draft.Expected) > 0 {
			fmt.Fprintf(c.out, "  The gateway must have and allow: %s\n", strings.Join(draft.Expected, ", "))
		}
	}
	return nil
}

// prepare returns the drafts by their paths, without those of included files.
func (s *signCommand) prepare() (map[string]*config.Draft, error) {
	drafts, faults := map[string]*config.Draft{}, map[string]error{}
	var included []string
	for _, path := range s.Files {
		if drafts[path], faults[path] = config.Prepare(path, catalog()); drafts[path] != nil {
			included = append(included, drafts[path].Included...)
		}
	}
	for _, path := range s.Files {
		if absolute, _ := filepath.Abs(path); slices.Contains(included, absolute) {
			delete(drafts, path)
		} else if faults[path] != nil {
			return nil, faults[path]
		}
	}
	if len(drafts) == 0 {
		return nil, misusef("the files include each other, so none is a gateway's own")
	}
	return drafts, nil
}

// replaceFile keeps the file's mode, and leaves alone one that has this text already.
func replaceFile(path string, text []byte) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if present, err := os.ReadFile(path); err != nil || bytes.Equal(present, text) {
		return err
	}
	return config.WriteFile(path, text, info.Mode().Perm())
}

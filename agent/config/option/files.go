package option

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/text/transform"
)

// These values of the tag holds name files that expire. The third is "key".
const (
	HoldsCertificate = "certificate"
	HoldsAuthorities = "authorities"
)

// Files is embedded by options that name certificates and keys. It has those files as they were when the options were
// checked, so that a renewal which is half done reaches no connection. Any other file is read from the disk.
type Files struct{ kept *keptFile }

// A keptFile never changes, so copies of the options can share it.
type keptFile struct {
	path    Path
	content string
	next    *keptFile
}

// Keep is for the loader.
func (f *Files) Keep(path Path, content string) { f.kept = &keptFile{path, content, f.kept} }

// ReadCredential reads the bytes of a secret, a key or certificates from the disk.
func (p Path) ReadCredential() ([]byte, error) {
	const limit = 16 << 20
	return p.read(limit, transform.Nop)
}

func (f Files) read(path Path) ([]byte, error) {
	for file := f.kept; file != nil; file = file.next {
		if file.path == path {
			return []byte(file.content), nil
		}
	}
	return path.ReadCredential()
}

var (
	// beforeLine is what makes encoding/pem pass over a block in silence: indentation, as in a copy from a page,
	// or the byte-order mark of a file that was appended to another.
	beforeLine = regexp.MustCompile(`(?m)^[ \t\x{FEFF}]+`)
	// joinedBlocks come of appending a file to one without a last line ending.
	joinedBlocks = regexp.MustCompile(`-----\x{FEFF}?-----BEGIN`)
)

// ReadPEM reads a file of certificates or a key, ready for encoding/pem.
func (f Files) ReadPEM(path Path) ([]byte, error) {
	content, err := f.read(path)
	if err != nil {
		return nil, err
	}
	return cleanPEM(path, content)
}

func cleanPEM(path Path, content []byte) ([]byte, error) {
	text := DecodeText(content)
	if !bytes.Contains(text, []byte("-----BEGIN ")) {
		return nil, fmt.Errorf("%s holds no PEM text, which has a line -----BEGIN; convert a DER or PKCS #12 file with openssl", path)
	}
	return joinedBlocks.ReplaceAll(beforeLine.ReplaceAll(text, nil), []byte("-----\n-----BEGIN")), nil
}

// ReadBlocks returns the blocks of a PEM file whose type ends in kind, or the whole of a DER file.
func (f Files) ReadBlocks(path Path, kind string) (blocks [][]byte, err error) {
	const sequence, longLength = 0x30, 0x82
	content, err := f.read(path)
	if err != nil {
		return nil, err
	}
	if bytes.HasPrefix(content, []byte{sequence, longLength}) {
		return [][]byte{content}, nil
	}
	text, err := cleanPEM(path, content)
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if strings.HasSuffix(block.Type, kind) {
			blocks = append(blocks, block.Bytes)
		}
	}
	if err == nil && len(blocks) == 0 {
		err = fmt.Errorf("%s holds no %s", path, strings.ToLower(kind))
	}
	return blocks, err
}

// ReadCertificates reads a PEM or DER file. Like crypto/x509, it passes over a faulty certificate among good ones.
func (f Files) ReadCertificates(path Path) (all []*x509.Certificate, err error) {
	blocks, err := f.ReadBlocks(path, "CERTIFICATE")
	if err != nil {
		return nil, err
	}
	for _, block := range blocks {
		found, fault := x509.ParseCertificates(block)
		all, err = append(all, found...), errors.Join(err, fault)
	}
	if len(all) == 0 {
		return nil, errors.Join(fmt.Errorf("%s holds no certificate that can be read", path), err)
	}
	return all, nil
}

// Limiting returns the certificate with whose expiry a file is of no more use, or nil if it has none. A chain expires
// with its earliest certificate, but any one of several authorities may do.
func (f Files) Limiting(path Path, holds string) *x509.Certificate {
	switch all, err := f.ReadCertificates(path); {
	case err != nil:
		return nil
	case holds == HoldsAuthorities:
		return slices.MaxFunc(all, byEnd)
	default:
		return slices.MinFunc(all, byEnd)
	}
}

func byEnd(a, b *x509.Certificate) int { return a.NotAfter.Compare(b.NotAfter) }

// A Certificate is a file of them that is in use, or a server's chain, with the dates of the one that limits it.
type Certificate struct {
	// Part is as in "sink db".
	Part string
	// File is empty for a server's.
	File        Path
	From, Until time.Time
}

// Due is when its renewal is late: in the last fifth of its life, but no more than 30 days before the end. Tools
// that renew by themselves do so with a third of the life left, or earlier.
func (c Certificate) Due() time.Time {
	notice := 30 * 24 * time.Hour
	if c.File == "" {
		notice = ServerNotice
	}
	return c.Until.Add(-min(c.Until.Sub(c.From)/5, notice))
}

func (c *Certificate) isDue() bool { return c != nil && time.Now().After(c.Due()) }

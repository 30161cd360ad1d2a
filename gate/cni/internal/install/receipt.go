package install

import (
	"crypto/rand"
	"os"
	"path/filepath"
)

// receiptName is a file in each of the two folders, with the same random word in both.
// It tells which folder of configurations names the binary. A path could not: a
// container can have any folder of the host mounted at it.
const receiptName = ".podenroll.installed"

// readReceipt returns a folder's word, or nothing.
func readReceipt(dir string) string {
	word, _ := readFile(filepath.Join(dir, receiptName))
	return string(word)
}

func (d *disk) ensureReceipts(dirs Dirs) error {
	word := readReceipt(dirs.Conf)
	if word == "" {
		word = rand.Text() + "\n"
	}
	// In the other order, an install that ends here would look to Remove like a wrong folder.
	if err := d.ensure(filepath.Join(dirs.Bin, receiptName), []byte(word), 0o644); err != nil {
		return err
	}
	return d.ensure(filepath.Join(dirs.Conf, receiptName), []byte(word), 0o644)
}

// HasGate reports whether an install has begun in these folders, and was not removed.
func (d Dirs) HasGate() bool { return d.hasBinary() || readReceipt(d.Conf) != "" }

func (d Dirs) hasBinary() bool {
	_, err := os.Lstat(d.binary())
	return err == nil
}

// Package style checks the rules of the module's source that no linter has.
package style

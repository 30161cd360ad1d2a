// Package steps plants bugs in a user's step, to show that each way of testing one finds them.
package steps

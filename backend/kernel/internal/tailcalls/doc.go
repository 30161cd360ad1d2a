// Package tailcalls keeps program arrays alive for the programs that jump through them.
//
// The kernel empties a program array once no descriptor and no pin refers to it, even
// while attached programs use it. Their tail calls then fall through. So the arrays
// that a program reaches are pinned for as long as a hook runs it.
//
// That the program is still loaded would be no such sign: one that sits in its own
// array stays loaded for as long as the array is pinned. The hooks are counted instead.
package tailcalls

package fake

// cookieTable has the namespaces by their cookies. Those count up from 1 and pods are mostly
// visited in that order, so with tens of thousands a slice stays in the processor's cache where
// a map does not.
type cookieTable []*namespace

// get returns nil if there is none. It takes any number, since a caller may make one up.
func (t cookieTable) get(cookie uint64) *namespace {
	if cookie >= uint64(len(t)) {
		return nil
	}
	return t[cookie]
}

// set takes a cookie that the Kernel has given out.
func (t *cookieTable) set(cookie uint64, ns *namespace) {
	for uint64(len(*t)) <= cookie {
		*t = append(*t, nil)
	}
	(*t)[cookie] = ns
}

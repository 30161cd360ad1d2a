package fake

// cookieTable is a map from cookies, in which the zero value stands for no entry. Cookies count
// up from 1 and pods are mostly visited in that order, so with tens of thousands a slice stays
// in the processor's cache where a map does not.
type cookieTable[T comparable] []T

// get takes any number, since a caller may make one up.
func (t cookieTable[T]) get(cookie uint64) (value T) {
	if cookie < uint64(len(t)) {
		value = t[cookie]
	}
	return value
}

// set takes a cookie that the Kernel has given out.
func (t *cookieTable[T]) set(cookie uint64, value T) {
	for uint64(len(*t)) <= cookie {
		var none T
		*t = append(*t, none)
	}
	(*t)[cookie] = value
}

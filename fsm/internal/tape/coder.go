package tape

import (
	"encoding/binary"
	"math"
	"net/netip"
	"slices"

	"github.com/podenroll/podenroll/backend"
)

// coder packs values into a block, or unpacks them from one. One function serves both
// ways for each type, so the two cannot disagree. The packed form never leaves the process.
type coder struct {
	unpacking bool
	block
	// recent has, by a hash, where in texts a text may be already. Nil when unpacking.
	recent *[512]uint32
	// Times and call numbers are packed as differences from these, the last entry's.
	at   Offset
	call uint64
	// subject is the place of the UID that the last entry was about.
	subject uint32
}

// block is some packed entries. They name a text by its place in texts, counted from 1, or by 0
// if it is empty. Texts are shared with the machine, not copied.
type block struct {
	bytes   []byte
	texts   []string
	entries int
}

type integer interface {
	~uint8 | ~uint32 | ~uint64 | ~int | ~int64
}

// number is short for a small value that is not negative.
func number[T integer](c *coder, value *T) {
	if c.unpacking {
		*value = T(c.take())
	} else {
		c.put(uint64(*value))
	}
}

// put is binary.AppendUvarint in place. Storing a whole slice costs more than the rest of it.
func (c *coder) put(value uint64) {
	for ; value >= 0x80; value >>= 7 {
		c.bytes = append(c.bytes, byte(value)|0x80)
	}
	c.bytes = append(c.bytes, byte(value))
}

func (c *coder) take() uint64 {
	value, size := binary.Uvarint(c.bytes)
	c.bytes = c.bytes[size:]
	return value
}

// near is short for a value close to base, on either side.
func near[T ~uint64 | ~int64](c *coder, value *T, base T) {
	if c.unpacking {
		difference, size := binary.Varint(c.bytes)
		c.bytes = c.bytes[size:]
		*value = base + T(difference)
	} else {
		c.putDifference(int64(*value - base))
	}
}

// putDifference is binary.AppendVarint in place.
func (c *coder) putDifference(value int64) { c.put(uint64(value<<1 ^ value>>63)) }

func text[T ~string](c *coder, value *T) {
	if c.unpacking {
		*value = T(c.textAt(uint32(c.take())))
	} else {
		c.put(uint64(c.placeOf(string(*value))))
	}
}

func (c *coder) textAt(place uint32) string {
	if place == 0 {
		return ""
	}
	return c.texts[place-1]
}

// placeOf adds the text, unless it has been used of late.
func (c *coder) placeOf(s string) uint32 {
	n := len(s)
	if n == 0 {
		return 0
	}
	sample := uint32(s[0]) + uint32(n)<<4 + uint32(s[max(n-3, 0)])<<8 + uint32(s[max(n-2, 0)])<<16 + uint32(s[n-1])<<24
	place := &c.recent[sample*2654435761>>23]
	if int(*place) > len(c.texts) || c.textAt(*place) != s {
		*place = c.addText(s)
	}
	return *place
}

func (c *coder) addText(s string) (place uint32) {
	c.texts = append(c.texts, s)
	return uint32(len(c.texts))
}

// usualOps take one byte, and no look among the texts.
var usualOps = [...]backend.Op{
	"", backend.OpInspect, backend.OpResolve, backend.OpControlSet, backend.OpXDPAttach, backend.OpTCAttach, "annotate",
	backend.OpTCDetach, backend.OpXDPDetach, backend.OpControlClear, "unannotate",
}

func (c *coder) op(op *backend.Op) {
	place := slices.Index(usualOps[:], *op) + 1
	number(c, &place)
	if place == 0 {
		text(c, op)
	} else if c.unpacking {
		*op = usualOps[place-1]
	}
}

// uid is short for the subject's.
func (c *coder) uid(uid *string) {
	other := bit(*uid != c.textAt(c.subject), 0)
	number(c, &other)
	if other != 0 {
		text(c, uid)
	} else if c.unpacking {
		*uid = c.textAt(c.subject)
	}
}

func (c *coder) flags(values ...*bool) {
	var bits uint64
	for i, value := range values {
		bits |= bit(*value, i)
	}
	number(c, &bits)
	if c.unpacking {
		for i, value := range values {
			*value = bits&(1<<i) != 0
		}
	}
}

func bit(set bool, place int) uint64 {
	if set {
		return 1 << place
	}
	return 0
}

// list codes a slice's length, and returns the slice for its items to be coded.
func list[T any](c *coder, items *[]T) []T {
	if !c.unpacking {
		c.put(uint64(len(*items)))
	} else if length := c.take(); length > 0 {
		*items = make([]T, length)
	}
	return *items
}

// optional codes whether a pointer is set, and returns that.
func optional[T any](c *coder, pointer **T) bool {
	set := bit(*pointer != nil, 0)
	number(c, &set)
	if c.unpacking && set != 0 {
		*pointer = new(T)
	}
	return set != 0
}

func (c *coder) textList(texts *[]string) {
	for i := range list(c, texts) {
		text(c, &(*texts)[i])
	}
}

func (c *coder) numberList(numbers *[]uint64) {
	for i := range list(c, numbers) {
		number(c, &(*numbers)[i])
	}
}

func (c *coder) float(value *float64) {
	if c.unpacking {
		*value = math.Float64frombits(binary.LittleEndian.Uint64(c.bytes))
		c.bytes = c.bytes[8:]
	} else {
		c.bytes = binary.LittleEndian.AppendUint64(c.bytes, math.Float64bits(*value))
	}
}

func (c *coder) ips(ips *[]netip.Addr) {
	for i, ip := range list(c, ips) {
		size := ip.BitLen() / 8
		if ip.Zone() != "" {
			size += len(ip.Zone())
		}
		number(c, &size)
		// Neither fails: the first reads what the second has written.
		if c.unpacking {
			_ = (*ips)[i].UnmarshalBinary(c.bytes[:size])
			c.bytes = c.bytes[size:]
		} else {
			c.bytes, _ = ip.AppendBinary(c.bytes)
		}
	}
}

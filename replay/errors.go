package replay

import (
	"errors"
	"fmt"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/podenroll/podenroll/retry"
)

var apiErrors = []struct {
	name, text string
	class      retry.Class
}{
	{"Forbidden", "forbidden", retry.Permanent},
	{"Unauthorized", "unauthorized", retry.Permanent},
	{"Conflict", "conflict", retry.Transient},
	{"Unavailable", "service unavailable", retry.Transient},
	{"TooManyRequests", "too many requests", retry.Transient},
	{"Timeout", "timeout", retry.Transient},
	{"ConnectionRefused", "connection refused", retry.Transient},
}

// errnoNames are Linux's, so that a scenario is valid on every system.
var errnoNames = strings.Fields(`
	EBUSY EPERM ENOENT ENOMEM ENODEV E2BIG EACCES EADDRINUSE EADDRNOTAVAIL EADV EAFNOSUPPORT EAGAIN EALREADY EBADE
	EBADF EBADFD EBADMSG EBADR EBADRQC EBADSLT EBFONT ECANCELED ECHILD ECHRNG ECOMM ECONNABORTED ECONNREFUSED
	ECONNRESET EDEADLK EDEADLOCK EDESTADDRREQ EDOM EDOTDOT EDQUOT EEXIST EFAULT EFBIG EHOSTDOWN EHOSTUNREACH
	EHWPOISON EIDRM EILSEQ EINPROGRESS EINTR EINVAL EIO EISCONN EISDIR EISNAM EKEYEXPIRED EKEYREJECTED EKEYREVOKED
	EL2HLT EL2NSYNC EL3HLT EL3RST ELIBACC ELIBBAD ELIBEXEC ELIBMAX ELIBSCN ELNRNG ELOOP EMEDIUMTYPE EMFILE EMLINK
	EMSGSIZE EMULTIHOP ENAMETOOLONG ENAVAIL ENETDOWN ENETRESET ENETUNREACH ENFILE ENOANO ENOBUFS ENOCSI ENODATA
	ENOEXEC ENOKEY ENOLCK ENOLINK ENOMEDIUM ENOMSG ENONET ENOPKG ENOPROTOOPT ENOSPC ENOSR ENOSTR ENOSYS ENOTBLK
	ENOTCONN ENOTDIR ENOTEMPTY ENOTNAM ENOTRECOVERABLE ENOTSOCK ENOTSUP ENOTSUPP ENOTTY ENOTUNIQ ENXIO EOPNOTSUPP
	EOVERFLOW EOWNERDEAD EPFNOSUPPORT EPIPE EPROTO EPROTONOSUPPORT EPROTOTYPE ERANGE EREMCHG EREMOTE EREMOTEIO
	ERESTART ERFKILL EROFS ESHUTDOWN ESOCKTNOSUPPORT ESPIPE ESRCH ESRMNT ESTALE ESTRPIPE ETIME ETIMEDOUT
	ETOOMANYREFS ETXTBSY EUCLEAN EUNATCH EUSERS EWOULDBLOCK EXDEV EXFULL`)

func errorNames() []string {
	var names []string
	for _, e := range apiErrors {
		names = append(names, e.name)
	}
	return append(names, errnoNames...)
}

// namedErrors has the error for each name.
var namedErrors = func() map[string]error {
	named := map[string]error{}
	for _, name := range errnoNames {
		named[name] = errors.New(name)
	}
	for errno := range syscall.Errno(256) {
		if name := unix.ErrnoName(errno); named[name] != nil {
			named[name] = fmt.Errorf("%w (%s)", errno, name)
		}
	}
	for _, e := range apiErrors {
		named[e.name] = retry.Mark(errors.New(e.text), e.class, 0)
	}
	return named
}()

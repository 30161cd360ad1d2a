// Package drift notices that something of a pod's may have changed, at a far lower cost than
// a check of the pod. It judges nothing: it only names the pod.
//
// It looks at three things, once each period:
//   - The pinned links raise no event. A descriptor of each is held, and asked for its state.
//   - The folders with the pins are watched by inotify.
//   - Interfaces, filters and XDP by netlink raise events, which one socket on the host gets.
//
// None of these keeps a namespace alive. A descriptor does keep a link attached that has lost
// its pin, and so it is held until the repair: see [Holdings]. The backend's own removals do not
// wait for the watcher, since they detach a link before they unpin it.
package drift

package clustertest

import (
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	clienttesting "k8s.io/client-go/testing"
)

// WatchFromList makes a watch begin at the list before it, as a real server's does. A fake client
// would lose a change that comes between an informer's two requests. Each resource may have only
// one client that lists it.
func WatchFromList(client *clienttesting.Fake, tracker clienttesting.ObjectTracker) {
	var mu sync.Mutex
	begun := map[schema.GroupVersionResource]watch.Interface{}
	client.PrependReactor("list", "*", func(action clienttesting.Action) (handled bool, _ runtime.Object, err error) {
		mu.Lock()
		defer mu.Unlock()
		resource := action.GetResource()
		if unclaimed := begun[resource]; unclaimed != nil {
			unclaimed.Stop()
		}
		begun[resource], err = tracker.Watch(resource, action.GetNamespace())
		return err != nil, nil, err // the client's own reactor lists
	})
	client.PrependWatchReactor("*", func(action clienttesting.Action) (handled bool, _ watch.Interface, _ error) {
		mu.Lock()
		defer mu.Unlock()
		watcher, handled := begun[action.GetResource()]
		delete(begun, action.GetResource())
		return handled, watcher, nil
	})
}

package kubernetes_test

import (
	"context"
	"log"
	"os"

	"k8s.io/client-go/rest"

	"github.com/dsync-go/dsync"
	"github.com/dsync-go/dsync/backend/kubernetes"
)

// This takes a lock as the pod's service account.
func ExampleBackend() {
	config, err := rest.InClusterConfig()
	if err != nil {
		log.Panic(err)
	}
	leases := kubernetes.New(config, "shop")
	defer leases.Close()
	client, err := dsync.NewClient(leases)
	if err != nil {
		log.Panic(err)
	}
	defer client.Close()

	err = dsync.NewMutex(client, "migrate").Do(context.Background(), func(_ context.Context, l *dsync.Lease) error {
		log.Println("migrating with the token", l.Token())
		return nil
	})
	log.Println(err)
}

// This replaces client-go's leaderelection on the Lease "scheduler-lock". Old and new
// replicas never lead at once, so an ordinary rolling deploy will do.
func ExampleOption() {
	config, err := rest.InClusterConfig()
	if err != nil {
		log.Panic(err)
	}
	leases := kubernetes.New(config, "shop", kubernetes.WithLease("scheduler", "scheduler-lock"))
	defer leases.Close()
	client, err := dsync.NewClient(leases)
	if err != nil {
		log.Panic(err)
	}
	defer client.Close()

	err = dsync.NewElection(client, "scheduler").Run(context.Background(), os.Getenv("POD_NAME"), func(ctx context.Context, _ *dsync.Lease) error {
		<-ctx.Done() // the leader's work goes here
		return nil
	})
	log.Println(err)
}

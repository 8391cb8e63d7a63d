// cert-manager's four programs, assembled from its public packages.
//
// Its own main packages are separate Go modules that are not published. The controllers, the CA injector
// and the admission chain here are cert-manager's; only the start-up is ours. Each runs as a Go test,
// because the one public way to the admission chain takes a *testing.T.
package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	cmscheme "github.com/cert-manager/cert-manager/pkg/client/clientset/versioned/scheme"
	"github.com/cert-manager/cert-manager/pkg/controller"
	"github.com/cert-manager/cert-manager/pkg/controller/cainjector"
	"github.com/cert-manager/cert-manager/pkg/util/cmapichecker"
	"github.com/cert-manager/cert-manager/pkg/webhook/server"
	webhook "github.com/cert-manager/cert-manager/test/webhook"
	"golang.org/x/sync/errgroup"
	core "k8s.io/api/core/v1"
	extensions "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	// Each of these registers a controller or an issuer: what self-signed and CA issuers need.
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificaterequests/approver"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificaterequests/ca"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificaterequests/selfsigned"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/issuing"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/keymanager"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/readiness"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/requestmanager"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/revisionmanager"
	_ "github.com/cert-manager/cert-manager/pkg/controller/certificates/trigger"
	_ "github.com/cert-manager/cert-manager/pkg/controller/clusterissuers"
	_ "github.com/cert-manager/cert-manager/pkg/controller/issuers"
	_ "github.com/cert-manager/cert-manager/pkg/issuer/ca"
	_ "github.com/cert-manager/cert-manager/pkg/issuer/selfsigned"
)

var arguments []string

// The name by which it is started chooses the program.
func main() {
	programs := map[string]func(*testing.T){
		"controller": runController, "cainjector": runInjector, "webhook": runWebhook, "startupapicheck": runCheck,
	}
	name := filepath.Base(os.Args[0])
	chosen := testing.InternalTest{Name: name, F: programs[name]}
	arguments, os.Args = os.Args[1:], []string{os.Args[0], "-test.v"}
	testing.Main(regexp.MatchString, []testing.InternalTest{chosen}, nil, nil)
}

func runController(t *testing.T) {
	// The chart's liveness probe.
	go http.ListenAndServe(":9403", http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	group, ctx := errgroup.WithContext(untilStopped(t))
	factory, err := controller.NewContextFactory(ctx, controller.ContextOptions{
		IssuerOptions: controller.IssuerOptions{ClusterResourceNamespace: flag("cluster-resource-namespace")},
		CertificateOptions: controller.CertificateOptions{
			CopiedAnnotationPrefixes:                 []string{"*", "-kubectl.kubernetes.io/"},
			CertificateRequestMinimumBackoffDuration: time.Hour,
			CertificateRequestMaximumBackoffDuration: 32 * time.Hour,
		},
	})
	check(t, err)
	shared, err := factory.Build()
	check(t, err)
	if !lead(t, group, ctx, shared.RESTConfig) {
		return
	}
	for _, construct := range controller.Known() {
		loop, err := construct(factory)
		check(t, err)
		group.Go(func() error { return loop.Run(5, ctx) })
	}
	shared.SharedInformerFactory.Start(ctx.Done())
	shared.KubeSharedInformerFactory.Start(ctx.Done())
	check(t, group.Wait())
}

// Waits for the chart's Lease, with upstream's timing. Two controllers would replace each other's private keys.
func lead(t *testing.T, group *errgroup.Group, ctx context.Context, config *rest.Config) bool {
	pod, err := os.Hostname()
	check(t, err)
	renewal, elected := 40*time.Second, make(chan struct{})
	lock, err := resourcelock.NewFromKubeconfig(
		resourcelock.LeasesResourceLock, flag("leader-election-namespace"), "cert-manager-controller",
		resourcelock.ResourceLockConfig{Identity: pod}, config, renewal)
	check(t, err)
	group.Go(func() error {
		leaderelection.RunOrDie(ctx, leaderelection.LeaderElectionConfig{
			Lock: lock, ReleaseOnCancel: true,
			LeaseDuration: time.Minute, RenewDeadline: renewal, RetryPeriod: 15 * time.Second,
			Callbacks: leaderelection.LeaderCallbacks{
				OnStartedLeading: func(context.Context) { close(elected) },
				OnStoppedLeading: func() {},
			},
		})
		if ctx.Err() == nil {
			return errors.New("lost the Lease")
		}
		return nil
	})
	select {
	case <-elected:
		return true
	case <-ctx.Done():
		return false
	}
}

func runInjector(t *testing.T) {
	ctrl.SetLogger(klog.Background())
	kinds := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(scheme.AddToScheme, cmscheme.AddToScheme, extensions.AddToScheme)
	check(t, builder.AddToScheme(kinds))
	options := ctrl.Options{Scheme: kinds}
	options.Metrics.BindAddress = "0"
	// It watches only the metadata of Secrets and does not retry a missing one, so a second cache could be read too early.
	options.Client.Cache = &client.CacheOptions{DisableFor: []client.Object{&core.Secret{}}}
	config := ctrl.GetConfigOrDie()
	config.UserAgent = "cert-manager-cainjector" // its field manager is taken from this
	manager, err := ctrl.NewManager(config, options)
	check(t, err)
	ctx := untilStopped(t)
	check(t, cainjector.RegisterAllInjectors(ctx, manager, cainjector.SetupOptions{
		EnableCertificatesDataSource: true,
		EnabledReconcilersFor: map[string]bool{
			cainjector.MutatingWebhookConfigurationName:   true,
			cainjector.ValidatingWebhookConfigurationName: true,
			cainjector.CustomResourceDefinitionName:       true,
		},
	}))
	check(t, manager.Start(ctx))
}

func runWebhook(t *testing.T) {
	var served []string
	for _, argument := range arguments {
		if !strings.HasPrefix(argument, "--v=") {
			served = append(served, argument)
		}
	}
	// The helper picks free ports. The chart's Service and probes expect these.
	_, stop := webhook.StartWebhookServer(t, served, func(s *server.Server) {
		_, err := fmt.Sscan(flag("secure-port"), &s.ListenAddr)
		check(t, err)
		*s.HealthzAddr = 6080
	})
	<-untilStopped(t).Done()
	stop()
}

// The chart's post-install hook.
func runCheck(t *testing.T) {
	checker, err := cmapichecker.New(ctrl.GetConfigOrDie(), os.Getenv("POD_NAMESPACE"))
	check(t, err)
	for checker.Check(t.Context()) != nil {
		time.Sleep(time.Second)
	}
}

func flag(name string) string {
	for _, argument := range arguments {
		if value, found := strings.CutPrefix(argument, "--"+name+"="); found {
			return value
		}
	}
	return ""
}

func untilStopped(t *testing.T) context.Context {
	ctx, stop := signal.NotifyContext(t.Context(), syscall.SIGTERM)
	t.Cleanup(stop)
	return ctx
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

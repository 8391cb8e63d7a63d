// Asks Envoy Gateway what a proxy would, and prints the listeners and routes of one Gateway as JSON.
//
// Usage: xds ADDRESS NAMESPACE/GATEWAY FOLDER, where FOLDER holds the proxies' ca.crt, tls.crt and tls.key.
package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log"
	"os"
	"time"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	discovery "github.com/envoyproxy/go-control-plane/envoy/service/discovery/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/emptypb"

	// The types that are printed in full.
	_ "github.com/envoyproxy/go-control-plane/envoy/config/listener/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/config/route/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/http/jwt_authn/v3"
	_ "github.com/envoyproxy/go-control-plane/envoy/extensions/filters/network/http_connection_manager/v3"
)

// Prints any other type as its name alone.
type lenient struct{ *protoregistry.Types }

func (l lenient) FindMessageByURL(url string) (protoreflect.MessageType, error) {
	if found, err := l.Types.FindMessageByURL(url); err == nil {
		return found, nil
	}
	return new(emptypb.Empty).ProtoReflect().Type(), nil
}

func main() {
	address, gateway, folder := os.Args[1], os.Args[2], os.Args[3]
	authorities := x509.NewCertPool()
	authorities.AppendCertsFromPEM(must(os.ReadFile(folder + "/ca.crt")))
	secure := credentials.NewTLS(&tls.Config{
		ServerName:   "envoy-gateway",
		RootCAs:      authorities,
		Certificates: []tls.Certificate{must(tls.LoadX509KeyPair(folder+"/tls.crt", folder+"/tls.key"))},
	})
	connection := must(grpc.NewClient(address, grpc.WithTransportCredentials(secure), grpc.WithNoProxy()))
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	stream := must(discovery.NewAggregatedDiscoveryServiceClient(connection).DeltaAggregatedResources(ctx))
	printer := protojson.MarshalOptions{UseProtoNames: true, Resolver: lenient{protoregistry.GlobalTypes}}
	for _, kind := range []string{"listener.v3.Listener", "route.v3.RouteConfiguration"} {
		must(0, stream.Send(&discovery.DeltaDiscoveryRequest{
			Node:    &core.Node{Id: fmt.Sprint("conformance-", os.Getpid()), Cluster: gateway},
			TypeUrl: "type.googleapis.com/envoy.config." + kind,
		}))
		for _, resource := range must(stream.Recv()).Resources {
			fmt.Println(string(must(printer.Marshal(resource.Resource))))
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

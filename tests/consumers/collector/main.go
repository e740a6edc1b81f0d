// The OpenTelemetry Collector's own OTLP receiver, without the rest of the Collector, which takes
// minutes to build. It prints each batch that it accepts as a line of OTLP JSON.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"log"
	"os"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/receiver"
	"go.opentelemetry.io/collector/receiver/otlpreceiver"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func show(_ context.Context, traces ptrace.Traces) error {
	line := must(new(ptrace.JSONMarshaler).MarshalTraces(traces))
	_, err := fmt.Printf("batch %s\n", line)
	return err
}

func main() {
	address := flag.String("listen", "", "the address for OTLP over HTTP")
	certificate := flag.String("certificate", "", "a PEM file, to listen with TLS")
	key := flag.String("key", "", "the certificate's key")
	flag.Parse()

	http := map[string]any{"endpoint": *address}
	if *certificate != "" {
		http["tls"] = map[string]any{"cert_file": *certificate, "key_file": *key}
	}
	factory := otlpreceiver.NewFactory()
	config := factory.CreateDefaultConfig()
	given := confmap.NewFromStringMap(map[string]any{"protocols": map[string]any{"http": http}})
	must(0, given.Unmarshal(config))

	settings := receiver.Settings{
		ID:                component.NewID(factory.Type()),
		TelemetrySettings: componenttest.NewNopTelemetrySettings(),
	}
	background := context.Background()
	traces := must(factory.CreateTraces(background, settings, config, must(consumer.NewTraces(show))))
	must(0, traces.Start(background, componenttest.NewNopHost()))
	fmt.Println("ready")

	// It ends in good order when its stdin does.
	must(io.Copy(io.Discard, os.Stdin))
	must(0, traces.Shutdown(background))
}

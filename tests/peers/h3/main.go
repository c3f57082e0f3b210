// Command h3 sends one request over HTTP/3 with quic-go, and prints the response as JSON.
//
// Usage: h3 ADDRESS SERVER_NAME METHOD URL BODY_BYTES [NAME: VALUE]...
//
// A name that starts with "trailer-" is sent as a trailer, and the body then has no declared length.
package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/quic-go/quic-go"
	"github.com/quic-go/quic-go/http3"
)

func run(address string, serverName string, method string, url string, size string, headers []string) error {
	length, err := strconv.Atoi(size)
	if err != nil {
		return err
	}
	request, err := http.NewRequest(method, url, bytes.NewReader(make([]byte, length)))
	if err != nil {
		return err
	}
	for _, line := range headers {
		name, value, _ := strings.Cut(line, ": ")
		if strings.HasPrefix(name, "trailer-") {
			request.Trailer, request.ContentLength = http.Header{http.CanonicalHeaderKey(name): {value}}, -1
		} else {
			request.Header.Add(name, value)
		}
	}
	transport := &http3.Transport{
		// The test compares the certificate by itself.
		TLSClientConfig: &tls.Config{ServerName: serverName, InsecureSkipVerify: true},
		Dial: func(ctx context.Context, _ string, secure *tls.Config, config *quic.Config) (*quic.Conn, error) {
			return quic.DialAddr(ctx, address, secure, config)
		},
	}
	defer transport.Close()
	response, err := (&http.Client{Transport: transport, Timeout: 20 * time.Second}).Do(request)
	if err != nil {
		return err
	}
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(map[string]any{
		"status":      response.StatusCode,
		"headers":     response.Header,
		"body":        string(body),
		"certificate": response.TLS.PeerCertificates[0].Raw,
	})
}

func main() {
	if len(os.Args) < 6 {
		fmt.Println("h3 1.1")
		return
	}
	if err := run(os.Args[1], os.Args[2], os.Args[3], os.Args[4], os.Args[5], os.Args[6:]); err != nil {
		log.Fatal(err)
	}
}

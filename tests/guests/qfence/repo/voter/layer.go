package voter

import (
	"crypto/tls"
	"crypto/x509"
	"net"
	"os"
	"time"

	"github.com/hashicorp/raft"
)

// layer carries raft in plaintext, or over mutual TLS when it has a config.
type layer struct {
	net.Listener
	own    net.Addr
	config *tls.Config
}

func listen(bind string, own net.Addr, caFile, certFile, keyFile string) (*layer, error) {
	listener, err := net.Listen("tcp", bind)
	if err != nil || caFile+certFile+keyFile == "" {
		return &layer{listener, own, nil}, err
	}
	pair, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return nil, err
	}
	ca, err := os.ReadFile(caFile)
	pool := x509.NewCertPool()
	pool.AppendCertsFromPEM(ca)
	config := &tls.Config{
		Certificates: []tls.Certificate{pair}, RootCAs: pool, ClientCAs: pool, ClientAuth: tls.RequireAndVerifyClientCert,
	}
	return &layer{tls.NewListener(listener, config), own, config}, err
}

func (l *layer) Addr() net.Addr { return l.own }

func (l *layer) Dial(address raft.ServerAddress, timeout time.Duration) (net.Conn, error) {
	dialer := &net.Dialer{Timeout: timeout}
	if l.config == nil {
		return dialer.Dial("tcp", string(address))
	}
	return tls.DialWithDialer(dialer, "tcp", string(address), l.config)
}

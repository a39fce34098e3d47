// Package voter is a raft voter that takes its settings from qfence's env file.
package voter

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/hashicorp/raft"
	boltdb "github.com/hashicorp/raft-boltdb"
)

// Later tags of the stand-in change this, in a file of their own.
var release = "v1"

// Run joins the cluster, and serves /status beside whatever the caller has registered. Its env keys start with prefix.
func Run(prefix string) error {
	env := func(key string) string { return os.Getenv(prefix + key) }
	var servers []raft.Server
	var own *net.TCPAddr
	for _, peer := range strings.Split(env("PEERS"), ",") {
		id, address, _ := strings.Cut(peer, "=")
		servers = append(servers, raft.Server{ID: raft.ServerID(id), Address: raft.ServerAddress(address)})
		if id == env("ID") {
			own, _ = net.ResolveTCPAddr("tcp", address)
		}
	}
	if own == nil {
		return fmt.Errorf("%sPEERS does not list %q", prefix, env("ID"))
	}
	layer, err := listen(env("BIND"), own, env("TLS_CA"), env("TLS_CERT"), env("TLS_KEY"))
	if err != nil {
		return err
	}
	store, err := boltdb.NewBoltStore(filepath.Join(env("DATA_DIR"), "raft.db"))
	if err != nil {
		return err
	}
	config := raft.DefaultConfig()
	config.LocalID, config.LogLevel = raft.ServerID(env("ID")), "INFO"
	// Emulated guests stall for seconds at a time.
	config.HeartbeatTimeout, config.ElectionTimeout, config.LeaderLeaseTimeout = 8*time.Second, 8*time.Second, 8*time.Second
	config.CommitTimeout = time.Second
	transport := raft.NewNetworkTransport(layer, 2, 15*time.Second, os.Stderr)
	node, err := raft.NewRaft(config, stateless{}, store, store, raft.NewDiscardSnapshotStore(), transport)
	if err != nil {
		return err
	}
	if env("BOOTSTRAP") == "true" {
		err := node.BootstrapCluster(raft.Configuration{Servers: servers}).Error()
		if err != nil && err != raft.ErrCantBootstrap {
			return err
		}
	}
	http.HandleFunc("/status", func(w http.ResponseWriter, _ *http.Request) {
		json.NewEncoder(w).Encode(map[string]any{
			"id": env("ID"), "state": node.State().String(), "leader": node.Leader(), "tls": layer.config != nil,
			"greeting": os.Getenv("QFENCE_GREETING"), "release": release, "log": node.LastIndex(),
		})
	})
	return http.ListenAndServe(":8080", nil)
}

type stateless struct{}

func (stateless) Apply(*raft.Log) any                 { return nil }
func (stateless) Snapshot() (raft.FSMSnapshot, error) { return nil, errors.ErrUnsupported }
func (stateless) Restore(io.ReadCloser) error         { return nil }

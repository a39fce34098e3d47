// A stand-in for qfence's orchestrator: a voter that needs the keyring, and serves the console.
package main

import (
	"crypto/rand"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"strings"

	"example.lan/qfence/console"
	"example.lan/qfence/voter"
)

func main() {
	if id, found := strings.CutPrefix(strings.Join(os.Args[1:], " "), "cluster-key new -id "); found {
		fmt.Println(id, rand.Text()+rand.Text())
		return
	}
	if _, err := os.ReadFile(os.Getenv("QFENCE_CLUSTER_KEYS")); err != nil {
		log.Fatal(err)
	}
	http.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) { io.WriteString(w, console.Page) })
	log.Fatal(voter.Run("QFENCE_RAFT_"))
}

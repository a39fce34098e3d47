// A stand-in for qfence's witness.
package main

import (
	"log"

	"example.lan/qfence/voter"
)

func main() {
	log.Fatal(voter.Run("QFENCE_WITNESS_"))
}

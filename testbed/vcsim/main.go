// Serves govmomi's vCenter simulator. Debian ships the library but not its command.
package main

import (
	"crypto/tls"
	"flag"
	"log"
	"net/url"

	"github.com/vmware/govmomi/simulator"
)

func main() {
	address := flag.String("listen", "", "host:port")
	username := flag.String("username", "", "the only user")
	password := flag.String("password", "", "that user's password")
	cert := flag.String("cert", "", "a PEM certificate; without one, plain HTTP")
	key := flag.String("key", "", "the certificate's key")
	esxi := flag.Bool("esxi", false, "be a lone host, not a vCenter")
	machines := flag.Int("machines", 2, "VMs to start with on each host or cluster")
	flag.Parse()

	model := simulator.VPX()
	if *esxi {
		model = simulator.ESX()
	}
	model.Machine = *machines
	if err := model.Create(); err != nil {
		log.Fatal(err)
	}
	model.Service.Listen = &url.URL{Host: *address, User: url.UserPassword(*username, *password)}
	if *cert != "" {
		pair, err := tls.LoadX509KeyPair(*cert, *key)
		if err != nil {
			log.Fatal(err)
		}
		model.Service.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	}
	model.Service.NewServer()
	select {}
}

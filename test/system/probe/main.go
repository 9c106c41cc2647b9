// Command probe is the application in the containers of the system test.
//
//	probe          waits
//	probe whoami   prints who the API server takes this pod for
//	probe serve    does that, and then is an admission webhook that refuses everything
package main

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"strings"
	"time"
)

func main() {
	if len(os.Args) == 1 {
		time.Sleep(time.Hour)
		return
	}
	// The Service may have no rules on this node yet.
	err := whoAmI()
	for try := 0; err != nil && try < 60; try++ {
		time.Sleep(time.Second)
		err = whoAmI()
	}
	if err == nil && os.Args[1] == "serve" {
		err = http.ListenAndServeTLS(":8443", "/tls/webhook.pem", "/tls/webhook.pem", http.HandlerFunc(refuse))
	}
	if err != nil {
		log.Fatal(err)
	}
}

func whoAmI() error {
	const account = "/var/run/secrets/kubernetes.io/serviceaccount/"
	token, err := os.ReadFile(account + "token")
	if err != nil {
		return err
	}
	ca, err := os.ReadFile(account + "ca.crt")
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	api := net.JoinHostPort(os.Getenv("KUBERNETES_SERVICE_HOST"), os.Getenv("KUBERNETES_SERVICE_PORT"))
	request, err := http.NewRequest(http.MethodPost, "https://"+api+"/apis/authentication.k8s.io/v1/selfsubjectreviews", strings.NewReader("{}"))
	if err != nil {
		return err
	}
	request.Header = http.Header{"Authorization": {"Bearer " + string(token)}, "Content-Type": {"application/json"}}
	client := http.Client{Timeout: 2 * time.Second, Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}}}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusCreated {
		return fmt.Errorf("the API server answers %s", response.Status)
	}
	_, err = io.Copy(os.Stdout, response.Body)
	return err
}

func refuse(w http.ResponseWriter, request *http.Request) {
	var review struct{ Request struct{ UID string } }
	if err := json.NewDecoder(request.Body).Decode(&review); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	fmt.Fprintf(w, `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
		"response": {"uid": %q, "allowed": false, "status": {"message": "the probe says no"}}}`, review.Request.UID)
}

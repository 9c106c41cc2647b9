// Command extension is an admission webhook that refuses everything, and an aggregated API
// with one fixed answer. The tunnel's system test runs it in a pod.
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"net/http"
)

func main() {
	http.HandleFunc("POST /admit", func(w http.ResponseWriter, call *http.Request) {
		var review struct{ Request struct{ UID string } }
		if err := json.NewDecoder(call.Body).Decode(&review); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		fmt.Fprintf(w, `{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
			"response": {"uid": %q, "allowed": false, "status": {"message": "the extension says no"}}}`, review.Request.UID)
	})
	http.HandleFunc("GET /apis/extension.example.com/v1", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"apiVersion": "v1", "kind": "APIResourceList", "groupVersion": "extension.example.com/v1", "resources": []}`)
	})
	http.HandleFunc("GET /apis/extension.example.com/v1/greeting", func(w http.ResponseWriter, call *http.Request) {
		fmt.Fprintf(w, "hello, %s", call.Header.Get("X-Remote-User"))
	})
	log.Print("the extension is serving")
	log.Fatal(http.ListenAndServeTLS(":8443", "/tls.pem", "/tls.pem", nil))
}

// Command hog holds the given number of mebibytes for a second, or for the given time. It is the task in the demo.
package main

import (
	"log"
	"os"
	"runtime"
	"strconv"
	"time"
)

func main() {
	if len(os.Args) < 2 {
		log.Fatal("usage: hog MEBIBYTES [DURATION]")
	}
	mebibytes, err := strconv.ParseUint(os.Args[1], 10, 16)
	if err != nil {
		log.Fatal(err)
	}
	hold := time.Second
	if len(os.Args) > 2 {
		if hold, err = time.ParseDuration(os.Args[2]); err != nil {
			log.Fatal(err)
		}
	}
	memory := make([]byte, mebibytes<<20)
	for i := 0; i < len(memory); i += os.Getpagesize() {
		memory[i] = 1
	}
	time.Sleep(hold)
	runtime.KeepAlive(memory)
}

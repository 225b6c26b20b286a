// Command hog holds the given number of mebibytes for a moment. It is the task in the demo.
package main

import (
	"log"
	"os"
	"runtime"
	"strconv"
	"time"
)

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: hog MEBIBYTES")
	}
	mebibytes, err := strconv.ParseUint(os.Args[1], 10, 16)
	if err != nil {
		log.Fatal(err)
	}
	memory := make([]byte, mebibytes<<20)
	for i := 0; i < len(memory); i += os.Getpagesize() {
		memory[i] = 1
	}
	time.Sleep(time.Second)
	runtime.KeepAlive(memory)
}

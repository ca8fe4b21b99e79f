package redis

import (
	"context"
	"crypto/sha1"
	"crypto/tls"
	"embed"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/redis/rueidis"

	"github.com/dsync-go/dsync/backend"
)

//go:embed lua
var luaFiles embed.FS

var (
	enqueueScript = load("enqueue")
	removeScript  = load("remove")
	evictScript   = load("evict")
	pollScript    = load("poll")
	renewScript   = load("renew")
	loadScript    = load("load")
	swapScript    = load("swap")
	listScript    = load("list")
)

type script struct{ text, sha string }

func load(name string) script {
	read := func(name string) string {
		text, err := luaFiles.ReadFile("lua/" + name + ".lua")
		if err != nil {
			panic(err)
		}
		return string(text)
	}
	text := strings.Replace(read(name), "-- include queue.lua\n", read("queue"), 1)
	sum := sha1.Sum([]byte(text))
	return script{text, hex.EncodeToString(sum[:])}
}

// command calls a script on one key: by its hash, or by its text for a server
// that has not cached it.
func (b *Backend) command(s script, cached bool, key string, args []string) rueidis.Completed {
	if cached {
		return b.client.B().Evalsha().Sha1(s.sha).Numkeys(1).Key(key).Arg(b.publish).Arg(args...).Build()
	}
	return b.client.B().Eval().Script(s.text).Numkeys(1).Key(key).Arg(b.publish).Arg(args...).Build()
}

func (b *Backend) eval(ctx context.Context, s script, key string, args ...string) (rueidis.RedisMessage, error) {
	reply, err := b.do(ctx, b.client, b.command(s, true, key, args))
	if uncached(err) {
		reply, err = b.do(ctx, b.client, b.command(s, false, key, args))
	}
	return reply, err
}

var start = time.Now()

// do sends a command, and returns when ctx ends, which rueidis does not while
// its pipeline is full or another goroutine is dialling. Making sure of that
// costs a goroutine, which is spared when the one connection has just answered
// and has plenty of room.
func (b *Backend) do(ctx context.Context, via rueidis.Client, cmd rueidis.Completed) (rueidis.RedisMessage, error) {
	if !b.cluster && b.inFlight.Load() < 128 && time.Since(start)-time.Duration(b.answered.Load()) < 5*time.Millisecond {
		return b.send(ctx, via, cmd)
	}
	type result struct {
		reply rueidis.RedisMessage
		err   error
	}
	done := make(chan result, 1)
	b.tasks.Go(func() {
		reply, err := b.send(ctx, via, cmd)
		done <- result{reply, err}
	})
	select {
	case r := <-done:
		return r.reply, r.err
	case <-ctx.Done():
		return rueidis.RedisMessage{}, ctx.Err()
	}
}

func (b *Backend) send(ctx context.Context, via rueidis.Client, cmd rueidis.Completed) (rueidis.RedisMessage, error) {
	b.inFlight.Add(1)
	reply, err := via.Do(ctx, cmd).ToMessage()
	b.inFlight.Add(-1)
	if err != nil {
		b.answered.Store(0)
		return reply, classify(err)
	}
	b.answered.Store(int64(time.Since(start)))
	return reply, nil
}

func uncached(err error) bool {
	if err == nil {
		return false
	}
	refusal, ok := errors.AsType[*rueidis.RedisError](err)
	return ok && refusal.IsNoScript()
}

var (
	errForeign = errors.New("another program, or a newer dsync, uses this namespace")
	errReply   = backend.Permanent(errors.New("a script's reply makes no sense"))
)

// classify marks the errors that trying again cannot mend. ErrClosing is not
// one: a failover closes connections too.
func classify(err error) error {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return backend.Permanent(err)
	}
	refusal, ok := errors.AsType[*rueidis.RedisError](err)
	if !ok {
		return err
	}
	has := func(words ...string) bool {
		for _, word := range words {
			if strings.Contains(refusal.Error(), word) {
				return true
			}
		}
		return false
	}
	switch {
	case has("WRONGPASS", "NOAUTH", "AUTH <password>", "invalid password"):
		return backend.Permanent(fmt.Errorf("check the Redis user name and password: %w", err))
	case has("NOPERM", "user executing the script", "ACL failure"):
		return backend.Permanent(fmt.Errorf("give the Redis user the rights that dsync needs: %w", err))
	case has("WRONGTYPE", "DSYNC"):
		return backend.Permanent(fmt.Errorf("%w: %w", errForeign, err))
	case has("DB index", "unknown command", "Unknown Redis command", "user_script"):
		return backend.Permanent(err)
	}
	return err
}

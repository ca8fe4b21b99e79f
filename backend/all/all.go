// Package all registers the URL schemes of every backend. Import it for its
// effect in a program that lets its user choose the store; any other program
// stays smaller by importing the one backend that it uses.
package all

import (
	_ "github.com/dsync-go/dsync/backend/etcd"       // etcd://
	_ "github.com/dsync-go/dsync/backend/kubernetes" // kubernetes://
	_ "github.com/dsync-go/dsync/backend/memory"     // mem://
	_ "github.com/dsync-go/dsync/backend/mysql"      // mysql:// mariadb://
	_ "github.com/dsync-go/dsync/backend/postgres"   // postgres:// postgresql://
	_ "github.com/dsync-go/dsync/backend/redis"      // redis:// rediss:// valkey:// valkeys://
	_ "github.com/dsync-go/dsync/backend/redlock"    // redlock://
	_ "github.com/dsync-go/dsync/backend/sqlite"     // sqlite://
	_ "github.com/dsync-go/dsync/backend/zookeeper"  // zk://
)

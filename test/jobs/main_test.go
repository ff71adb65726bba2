package jobs

import (
	"testing"

	"github.com/edgespool/edgespool/test/servers"
)

func TestMain(m *testing.M) {
	defer servers.StopShared()
	m.Run()
}

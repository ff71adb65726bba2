package devices

import (
	"bytes"
	"compress/zlib"
	"encoding/base64"
)

// EdgeBoxPayload wraps a JSON array of items as an EdgeBox gateway does.
func EdgeBoxPayload(items string) []byte {
	var packed bytes.Buffer
	writer := zlib.NewWriter(&packed)
	_, _ = writer.Write([]byte(items)) // A buffer takes everything.
	_ = writer.Close()
	return base64.StdEncoding.AppendEncode(nil, packed.Bytes())
}

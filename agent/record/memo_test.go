package record

import (
	"strconv"
	"testing"
)

func TestMemoKeepsWhatIsUsedWithinItsBudget(t *testing.T) {
	memo := Memo[string, int]{Budget: 10_000}
	memo.Put("regular", 7, 36)
	for i := range 100_000 {
		memo.Put(strconv.Itoa(i), i, 36)
		if v, ok := GetBytes(&memo, []byte("regular")); !ok || v != 7 {
			t.Fatalf("the entry in use was lost after %d others", i)
		}
	}
	if held := len(memo.recent) + len(memo.past); held > 204 {
		t.Errorf("%d entries of 100 bytes are held", held)
	}
}

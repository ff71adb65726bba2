package spool

import (
	"crypto/rand"
	"math"
	"os"
	"slices"
	"strings"
	"time"
)

func allNumbers(string) Ranges { return Ranges{{0, math.MaxUint64}} }

// recover loads the contents. Unless there is damage it reads only the newest head.
func (s *Spool) recover() error {
	files, err := s.folder.list()
	if err != nil {
		return err
	}
	s.id, s.highest, s.quarantined = files.id, files.highest, files.damaged
	logs, err := s.readHeadLogs(&files)
	if err != nil {
		return err
	}
	for _, h := range slices.Backward(logs) {
		for key, value := range h.state {
			s.setState(key, value)
		}
		for _, stored := range h.catalogs {
			s.apply(stored)
		}
	}
	missing := s.addListed(&files, logs)
	if err := s.addUnlisted(&files); err != nil {
		return err
	}
	for _, p := range s.readers {
		s.catchUp(p)
	}
	s.accountForMissing(&files, missing, logs)
	s.progressLost = len(logs) == 0 || slices.ContainsFunc(s.newDamage, func(d Damage) bool { return d.StateAffected })
	if s.readOnly {
		return nil
	}
	return s.prepareForWriting(&files)
}

// readHeadLogs reads the heads, newest first, up to one with a whole catalog.
func (s *Spool) readHeadLogs(files *listing) (logs []*headLog, err error) {
	if _, ok := files.find(files.newest); !ok && files.newest != 0 && !slices.ContainsFunc(files.segments, func(f file) bool {
		return f.ext == extHead && f.id > files.newest
	}) {
		logs = append(logs, &headLog{file: file{id: files.newest, ext: extHead}, truncated: true})
	}
	for _, f := range slices.Backward(files.segments) {
		if f.ext != extHead {
			continue
		}
		h, err := readHeadLog(s.folder.path(f.name()), f)
		if err != nil {
			return nil, err
		}
		if logs = append(logs, h); h.whole {
			break
		}
	}
	return logs, nil
}

// addListed adds the segments that the catalog or a head's log describes, and returns those that have no file.
func (s *Spool) addListed(files *listing, logs []*headLog) (missing []*segment) {
	for _, h := range logs {
		delete(s.segments, h.file.id)
	}
	for _, seg := range s.sorted() {
		f, ok := files.find(seg.ID)
		if !ok {
			delete(s.segments, seg.ID)
			missing = append(missing, seg)
			continue
		}
		spans := seg.Spans
		seg.Spans, seg.size, seg.sealed = nil, f.size, time.Now()
		for _, sp := range spans {
			if len(s.queue(sp.Queue).stored(sp.Range)) > 0 {
				// The catalog that moved these records is lost, so the file has to say what else it has.
				s.unassignAll(seg)
				delete(s.segments, seg.ID)
				break
			}
			s.insert(seg, sp)
		}
	}
	for _, h := range logs {
		if _, ok := files.find(h.file.id); ok {
			seg := s.addSegment(h.file, h.blocks, allNumbers)
			if len(h.catalogs) > 0 {
				seg.Since = h.catalogs[0].Ran
			}
			if s.newest == nil {
				s.newest = seg
			}
		}
	}
	return missing
}

// addUnlisted adds the files that no catalog on disk knows of, such as a pack made just before a crash.
func (s *Spool) addUnlisted(files *listing) error {
	for _, f := range slices.Backward(files.segments) {
		if s.segments[f.id] != nil {
			continue
		}
		scanned, err := scanFile(s.folder.path(f.name()), f.id)
		if err != nil {
			return err
		}
		scanned.close()
		s.addSegment(f, scanned.blocks, allNumbers)
	}
	return nil
}

func (c *contents) addSegment(f file, blocks index, within func(queue string) Ranges) *segment {
	seg := &segment{ID: f.id, Packed: f.ext == extPack, Since: c.ran(), Until: c.ran(), size: f.size, sealed: time.Now()}
	c.segments[seg.ID] = seg
	c.assignAll(seg, blocks, within)
	return seg
}

// accountForMissing counts every pending record that no file has: as delivered or dropped if its segment left a
// tombstone, and otherwise as lost.
func (s *Spool) accountForMissing(files *listing, missing []*segment, logs []*headLog) {
	for _, seg := range missing {
		i := slices.IndexFunc(files.tombstones, func(f file) bool { return f.id == seg.ID })
		if i < 0 {
			continue
		}
		for _, sp := range seg.Spans {
			for _, r := range (Ranges{sp.Range}).Without(s.queue(sp.Queue).stored(sp.Range)) {
				s.writeOff(sp.Queue, r, func(p *progress, n uint64) {
					if files.tombstones[i].ext == extDropped {
						p.Dropped += n
					} else {
						p.Delivered += n
					}
				})
			}
		}
	}
	for _, seg := range missing {
		if damage := s.recordLoss(seg.name(), causeMissing, seg.Spans); len(damage.Lost) > 0 {
			s.report(damage)
		}
	}
	if len(logs) == 0 {
		return
	}
	var everything []*span
	for name, q := range s.queues {
		everything = append(everything, &span{Queue: name, Range: Range{0, q.next}, Newest: time.Now().UnixNano()})
	}
	h := logs[0]
	damage := s.recordLoss(h.file.name(), causePages, everything)
	if damage.MoreMayBeLost = h.truncated || !h.whole; !damage.MoreMayBeLost && !h.gaps && len(damage.Lost) == 0 {
		return
	}
	if seg := s.segments[h.file.id]; seg != nil {
		seg.Damaged = true
	} else {
		damage.Cause = causeMissing
	}
	if h.truncated {
		s.skipNumbers()
	}
	damage.StateAffected = damage.MoreMayBeLost || h.gaps
	s.report(damage)
}

// skipNumbers moves the numbering past any number that a lost head can have used. No segment holds 2^32 records.
func (c *contents) skipNumbers() {
	c.floor = uint64(c.highest>>32+1) << 32
	for _, q := range c.queues {
		q.next = max(q.next, c.floor)
	}
	for _, p := range c.readers {
		if !p.Absent {
			p.Claimed = c.queue(p.Queue).next
		}
	}
}

// prepareForWriting removes leftovers, and syncs what a killed run left in the page cache before anything relies on it.
// Most errors are ignored, since the backlog of a failing disk can still be delivered.
func (s *Spool) prepareForWriting(files *listing) error {
	for _, f := range files.temporary {
		_ = s.folder.remove(f.name())
	}
	for _, f := range files.tombstones {
		_ = os.Truncate(s.folder.path(f.name()), 0) // If that fails, its space comes back with the next commit.
		s.tombstones = append(s.tombstones, f.name())
	}
	if s.newest != nil {
		_ = syncFile(s.folder.path(s.newest.name()), os.O_RDWR)
	}
	if s.id != "" {
		if files.format < formatVersion {
			// Older programs are shut out before anything is written that they cannot read. The first commit tries again.
			_ = s.folder.setMark(s.id, files.newest)
		}
		_ = SyncDir(s.folder.dir)
		return nil
	}
	s.folder.syncParents()
	s.id = strings.ToLower(rand.Text())[:16]
	if err := s.folder.setMark(s.id, 0); err != nil {
		return err
	}
	return SyncDir(s.folder.dir)
}

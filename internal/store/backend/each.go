package backend

import (
	"context"
	"slices"
)

// RunEach runs operations that do not park, and stops at the first error. A
// [Remote] namespace gets atOnce of them in each round trip.
func RunEach(ctx context.Context, ns Namespace, db int, tasks []Task, atOnce int) error {
	remote, isRemote := ns.(Remote)
	for chunk := range slices.Chunk(tasks, atOnce) {
		if isRemote {
			remote.UpdateEach(ctx, db, chunk)
		}
		for _, task := range chunk {
			if !isRemote {
				task.Err = Run(ctx, ns, db, task.Keys, task.Op)
			}
			if task.Err != nil {
				return task.Err
			}
		}
	}
	return nil
}

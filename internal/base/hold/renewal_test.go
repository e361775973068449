package hold

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestARenewalKeepsItsSchedule(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r Renewal
		var calls []int
		began, answers := time.Now(), []Next{OnSchedule, Soon, Never}
		r.Start(30*time.Second, began.Add(-4*time.Second), func() Next {
			calls = append(calls, int(time.Since(began).Seconds()))
			time.Sleep(2 * time.Second)
			return answers[len(calls)-1]
		})
		time.Sleep(time.Hour)
		r.StopAndWait()
		if want := []int{6, 16, 19}; !slices.Equal(calls, want) {
			t.Errorf("calls began at seconds %v, want %v", calls, want)
		}
	})
}

func TestStopAndWaitOutlastsTheLastCall(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var r Renewal
		ended := 0
		r.Start(3*time.Second, time.Now(), func() Next {
			time.Sleep(time.Minute)
			ended++
			return OnSchedule
		})
		time.Sleep(2 * time.Second)
		if !r.Stop() || r.Stop() {
			t.Error("only the first Stop should report true")
		}
		r.StopAndWait()
		atStop := ended
		time.Sleep(time.Hour)
		if atStop != 1 || ended != 1 {
			t.Errorf("%d calls had ended at the stop and %d an hour later, want 1 and 1", atStop, ended)
		}
	})
}

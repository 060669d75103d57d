/* Measures a set's lag. A quiet source looks just like a broken route, unless something is sent along it. */
#include "apply/run.h"
#include "db/db.h"

static void beat(struct pulse *pulse, int64_t time)
{
    int64_t now = clock_utc();
    time = time < now ? time : now;
    if (time > pulse->heartbeat) {
        pulse->heartbeat = time;
        pulse->delay = now - time;
        pulse->is_news = true;
    }
}

void pulse_note(struct run *run, struct sequence reached, int64_t commit_time)
{
    struct pulse *pulse = &run->pulse;
    beat(pulse, commit_time);
    if (pulse->sent_at != 0 && !sequence_before(reached, pulse->mark)) {
        beat(pulse, pulse->sent_at);
        pulse->sent_at = 0;
    }
}

void pulse_expect(struct run *run, struct sequence mark, int64_t time)
{
    run->pulse.mark = mark;
    run->pulse.sent_at = time;
    pulse_note(run, run->position.sequence, 0);
}

/* Trouble at the source is for the reader to report, when it has brought all that came before. */
bool pulse_tend(struct run *run, struct error *err)
{
    int64_t now = clock_utc();
    struct sequence mark = {0};
    if (run->is_bounded || run->pulse.sent_at != 0 || now < run->pulse.heartbeat + PULSE_INTERVAL) {
        return true;
    }
    if (run->binding.tap_count > 0 &&
        !run->source->driver->source->mark_present(run->source, sequence_epoch(run->position.sequence), &mark, err)) {
        return err->kind != ERROR_CANCELLED;
    }
    pulse_expect(run, mark, now);
    return true;
}

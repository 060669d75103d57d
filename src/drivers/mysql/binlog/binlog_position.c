#include "drivers/mysql/binlog/binlog_position.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/text.h"

/*
 * A token is six numbers, the anchor if any, ANONYMOUS or IDENTIFIED, and the GTIDs. Release 0.1.0 stored only the
 * numbers and the GTIDs.
 */
#define ANCHOR "anchor/"
#define ANONYMOUS "anonymous/"
#define IDENTIFIED "identified/"

uint64_t place_file_named(const char *name, size_t length)
{
    const char *dot = memrchr(name, '.', length);
    int64_t number = 0;
    return dot != NULL && text_parse_integer(dot + 1, length - (size_t)(dot + 1 - name), &number) ? (uint64_t)number
                                                                                                  : 0;
}

void binlog_position_encode(const struct binlog_position *point, uint32_t epoch, struct position *position)
{
    SCOPED(buffer_free) struct buffer text = {0};
    buffer_add_format(&text, "%" PRIx32 "/%" PRIx32 "/%" PRIx64 "/%" PRIx64 "/%" PRIx32 "/%" PRIx64 "/",
                      point->server_id, point->database, point->last_event, point->last_event_hash, point->time,
                      point->prepared);
    if (point->anchor.end != 0) {
        buffer_add_format(&text, ANCHOR "%" PRIx64 "/%" PRIx64 "/%d/", point->anchor.end, point->anchor.last_event_hash,
                          point->anchor.has_gtid);
    }
    buffer_add_text(&text, point->is_anonymous ? ANONYMOUS : IDENTIFIED);
    size_t without_gtids = text.length;
    gtids_format(&point->gtids, &text);
    text.length = text.length < TOKEN_SIZE ? text.length : without_gtids;
    position->sequence = sequence_at(epoch, point->place);
    memcpy(position->token, buffer_text(&text), text.length + 1);
}

static bool parse_numbers(char **at, uint64_t *numbers, size_t count)
{
    for (size_t i = 0; i < count; i++, (*at)++) {
        numbers[i] = strtoull(*at, at, 16);
        if (**at != '/') {
            return false;
        }
    }
    return true;
}

bool binlog_position_decode(const struct position *position, struct binlog_position *point, struct error *err)
{
    uint64_t numbers[6];
    uint64_t anchor[3] = {0};
    char *at = (char *)position->token;
    bool ok = parse_numbers(&at, numbers, COUNT_OF(numbers));
    if (ok && text_starts_with(at, ANCHOR)) {
        at += strlen(ANCHOR);
        ok = parse_numbers(&at, anchor, COUNT_OF(anchor));
    }
    if (!ok) {
        return error_set(err, ERROR_GAP, "the stored position is not one in a binary log");
    }
    *point = (struct binlog_position){position->sequence.low,
                                      (uint32_t)numbers[0],
                                      (uint32_t)numbers[1],
                                      numbers[2],
                                      numbers[3],
                                      (uint32_t)numbers[4],
                                      numbers[5],
                                      {anchor[0], anchor[1], anchor[2] != 0},
                                      .is_anonymous = text_starts_with(at, ANONYMOUS),
                                      .omits_unlogged = strchr(at, '/') == NULL};
    gtids_parse(&point->gtids, point->omits_unlogged ? at : strchr(at, '/') + 1);
    return true;
}

bool binlog_position_fail_mismatch(struct error *err)
{
    return error_set(err, ERROR_GAP,
                     "the binary log no longer contains our position, as after a reset, a restore or a failover");
}

#include "drivers/postgresql/source/chunk_size.h"

#include <math.h>
#include <stdbool.h>

#define MEGABYTE (UINT64_C(1) << 20)
#define SMALLEST_BACKLOG (2 * MEGABYTE)
#define SHORTEST_CHUNK (8 * MEGABYTE)
#define LONGEST_CHUNK (512 * MEGABYTE) /* the server keeps a chunk's messages in a temporary file */

enum {
    FEWEST_MESSAGES = 40000,
    USUAL_MESSAGE_BYTES = 200,
    /* From this size, a message costs more in a chunk's temporary file than in a packet of its own. */
    LARGE_MESSAGE_BYTES = 1500
};

struct chunk chunk_size_choose(struct chunk_history *history, uint64_t restart, uint64_t position, uint64_t log_end,
                               bool is_continuous)
{
    uint64_t backlog = log_end > position ? log_end - position : 0;
    uint64_t reread = position > restart ? position - restart : 0;
    /* A chunk without messages lay inside a long transaction, which the next chunk must get past. */
    bool was_empty = history->start != 0 && history->messages == 0 && 2 * reread > LONGEST_CHUNK;
    uint64_t longest = was_empty ? 2 * reread : LONGEST_CHUNK;
    uint64_t length = backlog < longest + longest / 2 ? backlog : longest;
    double density = history->start != 0 && history->messages > 0 && position > history->start
                         ? (double)history->messages / (double)(position - history->start)
                         : 1.0 / USUAL_MESSAGE_BYTES;
    double again = history->start != 0 && restart == history->restart
                       ? (double)(history->messages_again + history->messages)
                       : density * (double)reread;
    double ahead = density * (double)backlog;
    /*
     * The stream costs five times as much for each message, and starts at the restart point too. If streaming comes
     * next anyway, one more chunk must save more than it rereads.
     */
    bool streams = history->start != 0 && !is_continuous
                       ? backlog == 0
                       : backlog < SMALLEST_BACKLOG || (is_continuous && again > 12 * ahead);
    bool has_large_messages =
        history->messages > 0 ? history->bytes / history->messages >= LARGE_MESSAGE_BYTES : history->had_large_messages;
    if (streams || has_large_messages) {
        *history = (struct chunk_history){.had_large_messages = has_large_messages};
        return (struct chunk){0};
    }
    /* The target waits for the first chunk, whose rows may be far larger than usual. Later chunks know their size. */
    length = history->start == 0 && length > 4 * SHORTEST_CHUNK ? SHORTEST_CHUNK : length;
    double fewest = fmin(FEWEST_MESSAGES, fmax(1, density * (double)SHORTEST_CHUNK));
    /* A remainder that is little more than the WAL to reread is not worth splitting. */
    double most = fmax(fewest, ahead > 2 * again ? fmin(3 * again, 0.6 * ahead) : 5 * again);
    /* A streamed transaction is sent again by each chunk, so it needs one that goes to the end. */
    bool reaches_end = length == backlog;
    most = reaches_end && (history->ended_in_transaction || (history->start != 0 && history->messages == 0)) ? INT32_MAX
                                                                                                             : most;
    *history = (struct chunk_history){.restart = restart, .start = position, .messages_again = (int64_t)again};
    return (struct chunk){position + length, (int64_t)fmin(most, INT32_MAX), reaches_end && most > 2 * ahead,
                          reaches_end};
}

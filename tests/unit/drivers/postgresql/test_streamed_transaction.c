#include "cmocka_headers.h"

#include "drivers/postgresql/source/streamed_transaction.h"

#define MESSAGE(bytes) cursor_over(bytes, sizeof(bytes) - 1)
#define XID "\0\0\0\7"
#define COMMIT_FIELDS "\0commit-1end-1234time-123"

static void expect_replay(struct streamed_transaction *streamed, struct cursor expected)
{
    struct cursor message = {0};
    struct error err;
    assert_true(streamed_transaction_replay(streamed, &message, &err));
    assert_int_equal(message.remaining, expected.remaining);
    assert_memory_equal(message.at, expected.at, expected.remaining);
}

static void a_commit_replays_the_messages_of_protocol_1(void **state)
{
    (void)state;
    struct streamed_transaction streamed = NO_STREAMED_TRANSACTION;
    assert_true(streamed_transaction_take(&streamed, MESSAGE("S" XID "\1")));
    assert_true(streamed_transaction_take(&streamed, MESSAGE("I" XID "row")));
    assert_true(streamed_transaction_take(&streamed, MESSAGE("E")));
    assert_false(streamed_transaction_take(&streamed, MESSAGE("Iof another transaction")));
    assert_true(streamed_transaction_take(&streamed, MESSAGE("c" XID COMMIT_FIELDS)));
    expect_replay(&streamed, MESSAGE("Bcommit-1time-123" XID));
    expect_replay(&streamed, MESSAGE("Irow"));
    expect_replay(&streamed, MESSAGE("C" COMMIT_FIELDS));
    expect_replay(&streamed, (struct cursor){0});
    assert_int_equal(streamed.xid, 0);
}

static void an_empty_transaction_is_left_out(void **state)
{
    (void)state;
    struct streamed_transaction streamed = NO_STREAMED_TRANSACTION;
    assert_true(streamed_transaction_take(&streamed, MESSAGE("S" XID "\1")));
    assert_true(streamed_transaction_take(&streamed, MESSAGE("E")));
    assert_true(streamed_transaction_take(&streamed, MESSAGE("c" XID COMMIT_FIELDS)));
    expect_replay(&streamed, (struct cursor){0});
    assert_false(streamed.is_unusable);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_commit_replays_the_messages_of_protocol_1),
        cmocka_unit_test(an_empty_transaction_is_left_out),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

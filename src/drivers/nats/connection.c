#include "drivers/nats/connection.h"

#include <errno.h>
#include <unistd.h>

#include "base/text.h"
#include "base/tls.h"
#include "drivers/nats/url.h"

/* The library's calls cannot be cancelled, so these timeouts also bound the wait for a signal. In milliseconds. */
enum {
    CONNECT_TIMEOUT = 3000,
    REQUEST_TIMEOUT = 3000,
    WRITE_TIMEOUT = 10000,
    PING_INTERVAL = 10000
};

#define LOGIN_HINT                                                                                                     \
    "give USER:PASSWORD@, TOKEN@ or ?creds=FILE in the URL, on the command line or in the servers file; or set "       \
    "NATS_USER and NATS_PASSWORD, NATS_TOKEN or NATS_CREDS"

/* The library starts its messages with a place in its source. */
static const char *last_error(natsStatus status)
{
    natsStatus last = NATS_OK;
    const char *text = nats_GetLastError(&last);
    const char *start = text != NULL && text[0] == '(' ? strstr(text, "): ") : NULL;
    text = start != NULL ? start + 3 : text;
    return last != status || text == NULL || text[0] == '\0' ? natsStatus_GetText(status) : text;
}

bool broker_fail(struct broker *broker, natsStatus status, jsErrCode code, const char *doing, struct error *err)
{
    const char *reason = last_error(status);
    const char *denial = NULL;
    if (broker->connection != NULL && natsConnection_GetLastError(broker->connection, &denial) == NATS_NOT_PERMITTED) {
        error_set(err, ERROR_STOP, "cannot %s at %s: %s", doing, broker->queue.label, denial);
        return error_hint(err, "let this NATS user publish to $JS.API.> and spillway.>, and subscribe to _INBOX.> and "
                               "spillway.>");
    }
    error_set(err, ERROR_STOP, "cannot %s at %s: %s", doing, broker->queue.label, reason);
    if (status == NATS_CONNECTION_AUTH_FAILED || strcasestr(reason, "authorization") != NULL ||
        strcasestr(reason, "nkey") != NULL || strstr(reason, "JWT") != NULL) {
        return error_hint(err, LOGIN_HINT);
    }
    if (status == NATS_SSL_ERROR || status == NATS_SECURE_CONNECTION_WANTED ||
        status == NATS_SECURE_CONNECTION_REQUIRED) {
        err->kind = status == NATS_SSL_ERROR ? tls_classify_failure(reason) : ERROR_STOP;
        return error_hint(
            err, "write tls:// only for a server that has TLS, with the host that its certificate names; "
                 "give ?ca=FILE or NATS_CA for its certificate authority, and cert= and key= if it asks for ours");
    }
    if (code == JSNotEnabledErr || code == JSNotEnabledForAccountErr) {
        return error_hint(err, "start nats-server with -js, and enable JetStream for this account");
    }
    if (code == JSStreamInvalidConfig || code == JSStreamSubjectOverlapErr || code == JSStreamReplicasNotSupportedErr ||
        code == JSMaximumStreamsLimitErr || code == JSStreamMaxStreamBytesExceededErr) {
        return error_hint(err, "create the stream yourself, or change its limits in spillway_queue at the source");
    }
    if (code == JSStreamPurgeFailedErr) {
        return error_hint(err,
                          "a queue's stream must allow purging: delete it with `nats stream rm %s`, and run this again",
                          shell_word(broker->queue.stream).text);
    }
    err->kind = ERROR_RETRY;
    if (code == JSClusterNoPeersErr || code == JSInsufficientResourcesErr) {
        return error_hint(err,
                          "bring up more servers with room, or ask for less with replicas= or max_bytes= in the URL");
    }
    return error_hint(err, "check that nats-server is running there with -js, and has room");
}

static bool check_files(const struct broker_url *url, struct error *err)
{
    const char *const paths[] = {url->creds, url->ca, url->cert, url->key};
    for (size_t i = 0; i < COUNT_OF(paths); i++) {
        if (paths[i] != NULL && access(paths[i], R_OK) != 0) {
            error_set(err, ERROR_STOP, "cannot read the file \"%s\" for %s: %s", paths[i], url->address.label,
                      strerror(errno));
            return error_hint(err, "correct the path in the URL, or in NATS_CREDS, NATS_CA, NATS_CERT or NATS_KEY");
        }
    }
    return true;
}

static natsStatus set_security(natsOptions *options, const struct broker_url *url)
{
    natsStatus status = natsOptions_SetSecure(options, url->is_secure || url->ca != NULL || url->cert != NULL);
    if (status == NATS_OK && url->ca != NULL) {
        status = natsOptions_LoadCATrustedCertificates(options, url->ca);
    }
    if (status == NATS_OK && url->cert != NULL) {
        status = natsOptions_LoadCertificatesChain(options, url->cert, url->key != NULL ? url->key : url->cert);
    }
    if (status != NATS_OK) {
        return status;
    }
    return url->creds != NULL   ? natsOptions_SetUserCredentialsFromFiles(options, url->creds, NULL)
           : url->user != NULL  ? natsOptions_SetUserInfo(options, url->user, url->password)
           : url->token != NULL ? natsOptions_SetToken(options, url->token)
                                : NATS_OK;
}

/* Without a handler the library would print asynchronous errors. The next call that fails reports them. */
static void ignore_error(natsConnection *connection, natsSubscription *subscription, natsStatus status, void *closure)
{
    (void)connection;
    (void)subscription;
    (void)status;
    (void)closure;
}

static natsStatus connect_with(struct broker *broker, natsOptions *options, const struct broker_url *url)
{
    (void)natsOptions_SetName(options, "spillway");
    (void)natsOptions_SetAllowReconnect(options, false);
    (void)natsOptions_SetSendAsap(options, true);
    (void)natsOptions_SetTimeout(options, CONNECT_TIMEOUT);
    (void)natsOptions_SetWriteDeadline(options, WRITE_TIMEOUT);
    (void)natsOptions_SetPingInterval(options, PING_INTERVAL);
    (void)natsOptions_SetErrorHandler(options, ignore_error, NULL);
    natsStatus status = natsOptions_SetServers(options, url->servers, (int)url->server_count);
    status = status == NATS_OK ? set_security(options, url) : status;
    return status == NATS_OK ? natsConnection_Connect(&broker->connection, options) : status;
}

bool broker_open(struct queue *queue, const char *text, struct error *err)
{
    struct broker *broker = broker_of(queue);
    struct broker_url url;
    natsOptions *options = NULL;
    if (!broker_url_parse(text, &queue->arena, &url, err)) {
        return false;
    }
    broker_url_complete(&url);
    if (!check_files(&url, err)) {
        return false;
    }
    broker->inbox = arena_format(&queue->arena, "_INBOX.%s", text_random(24).text);
    natsStatus status = natsOptions_Create(&options);
    status = status == NATS_OK ? connect_with(broker, options, &url) : status;
    if (status == NATS_OK) {
        status =
            natsConnection_JetStream(&broker->jetstream, broker->connection, &(jsOptions){.Wait = REQUEST_TIMEOUT});
    }
    if (status == NATS_OK) {
        status = natsConnection_SubscribeSync(&broker->replies, broker->connection,
                                              arena_format(&queue->arena, "%s.*", broker->inbox));
    }
    status = status == NATS_OK ? natsSubscription_SetPendingLimits(broker->replies, -1, -1) : status;
    bool ok = status == NATS_OK || broker_fail(broker, status, 0, "connect to NATS", err);
    natsOptions_Destroy(options);
    return ok;
}

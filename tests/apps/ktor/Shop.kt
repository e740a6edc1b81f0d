// Serves /WAY, as `stacks` does. Each request's calls spell the number in its header "job".
package shop

import io.ktor.server.engine.embeddedServer
import io.ktor.server.netty.Netty
import io.ktor.server.response.respondText
import io.ktor.server.routing.get
import io.ktor.server.routing.routing
import kotlinx.coroutines.*
import kotlinx.coroutines.channels.Channel
import kotlinx.coroutines.flow.emptyFlow
import kotlinx.coroutines.flow.onStart
import kotlinx.coroutines.flow.single
import kotlinx.coroutines.sync.Semaphore
import kotlinx.coroutines.sync.withPermit
import java.util.concurrent.atomic.AtomicBoolean

fun zero() {}

fun one() {}

fun spell(number: Int) {
    if (number > 0) for (digit in number.toString(2).reversed()) if (digit == '0') zero() else one()
}

fun first(header: String?) = header!!.toInt().also { spell(it) }

fun work(job: Int) = "ok".also { spell(job) }

/** One call, of 40 ms or more, with three stretches. */
suspend fun quote(job: Int): String {
    delay(20)
    delay(20)
    return work(job)
}

/** It has no continuation of its own. */
suspend fun pause() = delay(20)

suspend fun offload(job: Int): String = withContext(Dispatchers.IO) { work(job) }

suspend fun fail(): String {
    yield()
    error("expected")
}

/** It has no continuation of its own, and a library's beneath it throws. */
suspend fun giveUp(): Int = emptyFlow<Int>().onStart { yield() }.single()

val permits = Semaphore(2)
val mailbox = Channel<Pair<Int, CompletableDeferred<String>>>(Channel.UNLIMITED)
val hasActor = AtomicBoolean()

/** The first request starts the actor, and is still open while that does the others' work. */
@OptIn(DelicateCoroutinesApi::class)
suspend fun enqueue(job: Int): String {
    if (!hasActor.getAndSet(true)) GlobalScope.launch { for ((number, done) in mailbox) done.complete(work(number)) }
    val done = CompletableDeferred<String>()
    mailbox.send(job to done)
    delay(100)
    return done.await()
}

suspend fun serve(way: String?, job: Int): String = when (way) {
    "quote" -> quote(job)
    "pause" -> pause().let { work(job) }
    "offload" -> offload(job)
    "async" -> coroutineScope { async(Dispatchers.Default) { work(job) }.await() }
    "permit" -> permits.withPermit { yield(); work(job) }
    "fail" -> try { fail() } catch (expected: IllegalStateException) { work(job) }
    "late" -> try { giveUp().toString() } catch (expected: NoSuchElementException) { work(job) }
    "queue" -> enqueue(job)
    else -> work(job)
}

fun main(): Unit = runBlocking {
    val server = embeddedServer(Netty, port = 0, host = "127.0.0.1") {
        routing { get("/{way}") { call.respondText(serve(call.parameters["way"], first(call.request.headers["job"]))) } }
    }.start()
    println("ready " + server.engine.resolvedConnectors().first().port)
    awaitCancellation()
}

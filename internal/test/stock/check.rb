# Checks of redis-rb against the server at REDIS_URL.

require "redis"

WORKERS = 10
WINDOWS = (0...20).to_a

def check(what, want, got)
  abort "#{what}: got #{got.inspect}, want #{want.inspect}" unless got == want
end

start, starter = IO.pipe
reports = Array.new(WORKERS) do |worker|
  report, reporter = IO.pipe
  fork do
    starter.close
    client = Redis.new(timeout: 60)
    start.read # until every worker is there
    reporter.puts(WINDOWS.select { |w| client.set("job:#{w}", worker, nx: true, ex: 120) })
  end
  reporter.close
  report
end
starter.close
check "winners of the job windows", WINDOWS, reports.flat_map { |report| report.read.split.map(&:to_i) }.sort
check "workers that failed", 0, Process.waitall.count { |_, status| !status.success? }

client = Redis.new(timeout: 60)
check "transaction", [1, true], client.multi { |tx| tx.incr("hits"); tx.expire("hits", 60) }
check "pipeline", ["1", nil], client.pipelined { |p| p.get("hits"); p.get("none") }
check "script", ["hits", 3], client.eval("return {KEYS[1], redis.call('incrby', KEYS[1], ARGV[1])}", ["hits"], [2])
client.hset("session", "user", "ada")
check "hash", { "user" => "ada" }, client.hgetall("session")

heard = nil
subscriber = Redis.new(timeout: 60)
subscriber.subscribe_with_timeout(60, "events") do |on|
  on.subscribe { client.publish("events", "paid") }
  on.message do |_, message|
    heard = message
    subscriber.unsubscribe
  end
end
check "message", "paid", heard

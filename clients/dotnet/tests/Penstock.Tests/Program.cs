// Several programs in one, so that there is one build. The Go tests in the folder above start them.

using Penstock.Tests;

return args switch
{
    ["test"] => await Runner.RunAsync(""),
    ["test", var filter] => await Runner.RunAsync(filter),
    ["probe", var server, var origin] => await Probe.RunAsync(server, origin),
    ["payments", var server, var database] => await Payments.ServeAsync(server, database),
    ["bench", var server] => await Bench.ServeAsync(server),
    ["checks", var server, var callers, var seconds] => await Bench.CheckAsync(server, callers, seconds),
    ["hits", var server, var bytes, var seconds] => await Bench.HitAsync(server, bytes, seconds),
    _ => throw new ArgumentException("Give test [FILTER], probe SERVER ORIGIN, payments SERVER DATABASE, bench SERVER, "
        + "checks SERVER CALLERS SECONDS or hits SERVER NEAR_BYTES SECONDS."),
};

// Watches a program on the SDK's own runtime, which calls `StartupHook.Initialize` before `Main`.
// sdk_runtime.rs reads the report. It has a line for each event, written at once so that it outlasts any ending.

using System;
using System.Collections.Generic;
using System.Diagnostics;
using System.Diagnostics.Tracing;
using System.IO;
using System.Linq;
using System.Reflection;
using System.Runtime.CompilerServices;
using System.Runtime.ExceptionServices;
using System.Runtime.InteropServices;
using System.Text;
using System.Threading;

static class StartupHook
{
    const long Nursery = 4 << 20;
    static readonly byte[] OutOfMemory = Encoding.UTF8.GetBytes("out-of-memory\n");
    static FileStream report;
    static long peak;
    static GenericsListener generics;

    [DllImport("libc", EntryPoint = "_exit")]
    static extern void ExitAtOnce(int status);

    public static void Initialize()
    {
        report = new FileStream(Take("HANDHELD_REPORT"), FileMode.Create, FileAccess.Write, FileShare.Read, bufferSize: 0);
        if (Take("HANDHELD_UNTIL") is string text) Console.SetOut(new AwaitingWriter(Console.Out, text));
        if (Take("HANDHELD_COMPILED") is string path) generics = GenericsListener.Start(File.ReadAllLines(path));
        // A process that the program starts is not watched.
        Take("DOTNET_STARTUP_HOOKS");

        AppDomain.CurrentDomain.FirstChanceException += OnThrow;
        AppDomain.CurrentDomain.UnhandledException += (_, _) => Finish();
        AppDomain.CurrentDomain.ProcessExit += (_, _) => Finish();
        _ = new CollectionWatcher();
        Write("started");
    }

    static string Take(string variable)
    {
        string value = Environment.GetEnvironmentVariable(variable);
        Environment.SetEnvironmentVariable(variable, null);
        return value;
    }

    public static void Write(string line) => Write(Encoding.UTF8.GetBytes(line + "\n"));

    static void Write(byte[] line)
    {
        lock (report) report.Write(line);
    }

    // An exception counts even if the program catches it.
    static void OnThrow(object sender, FirstChanceExceptionEventArgs thrown)
    {
        if (thrown.Exception is OutOfMemoryException error && IsRuntimes(error.Message))
        {
            Write(OutOfMemory);
        }
        else if (thrown.Exception is PlatformNotSupportedException refusal && refusal.Message.StartsWith("Dynamic code"))
        {
            var methods = new StackTrace().GetFrames().Select(frame => frame.GetMethod()).OfType<MethodBase>();
            var frames = methods.Where(method => method.DeclaringType != typeof(StartupHook));
            Write("refused emit -\t" + string.Join('\t', frames.Select(method => $"{method.DeclaringType?.FullName}:{method.Name}")));
        }
    }

    // A program may throw one with words of its own.
    static bool IsRuntimes(string message) => message.StartsWith("Exception of type") || message.StartsWith("Insufficient memory");

    static void NoteHeap()
    {
        // The cap is on what the collector has committed, and it may have given some of that back by now.
        GCMemoryInfo last = GC.GetGCMemoryInfo();
        long before = Nursery;
        foreach (GCGenerationInfo generation in last.GenerationInfo) before += generation.SizeBeforeBytes;
        long size = Math.Max(last.TotalCommittedBytes, before);
        if (size > peak) Write($"heap {peak = size}");
    }

    static void Finish()
    {
        // The figure is that of the last collection.
        GC.Collect(0);
        NoteHeap();
        generics?.Finish();
    }

    sealed class CollectionWatcher
    {
        ~CollectionWatcher()
        {
            try
            {
                NoteHeap();
                _ = new CollectionWatcher();
            }
            catch (OutOfMemoryException)
            {
                // It has been reported, and must not end the program from here.
            }
        }
    }

    sealed class AwaitingWriter(TextWriter inner, string awaited) : TextWriter
    {
        string tail = "";

        public override Encoding Encoding => inner.Encoding;

        public override void Write(char character) => Write(character.ToString());

        public override void Write(char[] buffer, int index, int count) => Write(new string(buffer, index, count));

        public override void Write(string text)
        {
            inner.Write(text);
            tail += text;
            if (tail.Contains(awaited))
            {
                inner.Flush();
                Finish();
                StartupHook.Write("stopped");
                ExitAtOnce(0);
            }
            tail = tail[Math.Max(0, tail.Length - awaited.Length)..];
        }
    }
}

// Hears of each method that the JIT compiles, and reports the program's own generics that no compiler would have seen.
sealed class GenericsListener : EventListener
{
    const EventKeywords Jit = (EventKeywords)0x10;
    static HashSet<string> compiled;
    static readonly ManualResetEventSlim HasCaughtUp = new();

    public static GenericsListener Start(string[] lines)
    {
        compiled = [.. lines];
        return compiled.Contains("reflects") ? new GenericsListener() : null;
    }

    // Events come late, but in order.
    public void Finish()
    {
        LastMethod();
        if (!HasCaughtUp.Wait(TimeSpan.FromSeconds(30))) StartupHook.Write("missed-events");
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void LastMethod() { }

    protected override void OnEventSourceCreated(EventSource source)
    {
        if (source.Name == "Microsoft-Windows-DotNETRuntime") EnableEvents(source, EventLevel.Verbose, Jit);
    }

    protected override void OnEventWritten(EventWrittenEventArgs written)
    {
        if (written.EventName?.StartsWith("MethodLoadVerbose") != true) return;
        object Field(string name) => written.Payload[written.PayloadNames.IndexOf(name)];

        const uint IsDynamic = 0x1, IsGeneric = 0x2;
        if ((string)Field("MethodName") == nameof(LastMethod) && (string)Field("MethodNamespace") == nameof(GenericsListener))
        {
            HasCaughtUp.Set();
        }
        else if (((uint)Field("MethodFlags") & (IsDynamic | IsGeneric)) == IsGeneric)
        {
            var handle = RuntimeMethodHandle.FromIntPtr((nint)(ulong)Field("MethodID"));
            Check(MethodBase.GetMethodFromHandle(handle, default));
        }
    }

    static void Check(MethodBase method)
    {
        Type owner = method.DeclaringType;
        if (!compiled.Contains("assembly " + owner.Assembly.GetName().Name)) return;

        string name = Name(owner);
        Type[] arguments = owner.GenericTypeArguments;
        if (method.IsGenericMethod)
        {
            name += $"::{method.Name}{Arguments(method.GetGenericArguments())}";
            arguments = [.. arguments, .. method.GetGenericArguments()];
        }
        if (arguments.Any(argument => argument.IsValueType) && compiled.Add("generic " + name))
        {
            StartupHook.Write("refused generic " + name);
        }
    }

    // As generics.rs writes it.
    static string Name(Type type)
    {
        Type open = type.IsGenericType ? type.GetGenericTypeDefinition() : type;
        return open.FullName.Replace('+', '.') + Arguments(type.GenericTypeArguments);
    }

    static string Arguments(Type[] types)
    {
        return types.Length == 0 ? "" : $"<{string.Join(',', types.Select(type => type.IsValueType ? Name(type) : "_"))}>";
    }
}

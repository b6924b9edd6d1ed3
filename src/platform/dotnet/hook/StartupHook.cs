// Watches a program on the SDK's own runtime, which calls `StartupHook.Initialize` before `Main`.
// sdk_runtime.rs reads the report. It has a line for each event, written at once so that it outlasts any ending.

using System;
using System.Diagnostics;
using System.IO;
using System.Linq;
using System.Reflection;
using System.Runtime.ExceptionServices;
using System.Runtime.InteropServices;
using System.Text;

static class StartupHook
{
    public const string RuntimeEvents = "Microsoft-Windows-DotNETRuntime";
    static readonly byte[] OutOfMemory = Encoding.UTF8.GetBytes("out-of-memory\n");
    static FileStream report;
    static bool hasRunOut, isReadingMessage;
    static HeapListener heap;
    static GenericsListener generics;

    // How long a listener may take to catch up at the program's end. One that has run out of memory never will.
    public static TimeSpan Patience => TimeSpan.FromSeconds(hasRunOut ? 1 : 30);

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
        heap = new HeapListener();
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
        if (thrown.Exception is OutOfMemoryException error && IsRuntimes(error))
        {
            hasRunOut = true;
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
    static bool IsRuntimes(OutOfMemoryException error)
    {
        // Making the words takes memory, so in a heap that is full they throw another.
        if (isReadingMessage) return true;
        isReadingMessage = true;
        try
        {
            return error.Message.StartsWith("Exception of type", StringComparison.Ordinal)
                || error.Message.StartsWith("Insufficient memory", StringComparison.Ordinal);
        }
        catch (OutOfMemoryException)
        {
            return true;
        }
        finally
        {
            isReadingMessage = false;
        }
    }

    static void Finish()
    {
        heap.Finish();
        generics?.Finish();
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

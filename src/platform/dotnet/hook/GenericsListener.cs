using System;
using System.Collections.Generic;
using System.Diagnostics.Tracing;
using System.Linq;
using System.Reflection;
using System.Runtime.CompilerServices;
using System.Threading;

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
        if (!HasCaughtUp.Wait(StartupHook.Patience)) StartupHook.Write("missed-events");
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void LastMethod() { }

    protected override void OnEventSourceCreated(EventSource source)
    {
        if (source.Name == StartupHook.RuntimeEvents) EnableEvents(source, EventLevel.Verbose, Jit);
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

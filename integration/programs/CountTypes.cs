// Writes a module with Mono.Cecil, reads it back, and then reads its own file.
using System;
using System.IO;
using Mono.Cecil;

static class CountTypes
{
    static void Main()
    {
        var made = ModuleDefinition.CreateModule("Made", ModuleKind.Dll);
        for (int i = 0; i < 5; i++)
            made.Types.Add(new TypeDefinition("Made", "Type" + i, TypeAttributes.Public, made.TypeSystem.Object));
        var bytes = new MemoryStream();
        made.Write(bytes);
        bytes.Position = 0;
        var own = ModuleDefinition.ReadModule(typeof(CountTypes).Assembly.Location);
        Console.WriteLine(ModuleDefinition.ReadModule(bytes).Types.Count + " types, entered at " + own.EntryPoint.Name);
    }
}

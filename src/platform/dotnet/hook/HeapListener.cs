using System;
using System.Diagnostics.Tracing;
using System.Threading;

// Follows the size of the managed heap, and reports each new peak. `GC.GetGCMemoryInfo` knows only the last collection,
// and several may pass before a watcher's thread gets its turn. The runtime's events come late too, but they are queued.
sealed class HeapListener : EventListener
{
    const EventKeywords Collector = (EventKeywords)0x1;
    const int CollectionStarted = 1, SizesAfterCollection = 4, Allocated = 10;
    static readonly string[] Generations = ["GenerationSize0", "GenerationSize1", "GenerationSize2", "GenerationSize3", "GenerationSize4"];

    readonly object progress = new();
    long size, peak;
    long lastCollection = -1;
    bool hasMissed;

    // A size is reported when a collection starts, so one more is needed.
    public void Finish()
    {
        GC.Collect(0);
        int awaited = GC.CollectionCount(0);
        lock (progress)
        {
            while (lastCollection < awaited && !hasMissed)
            {
                if (!Monitor.Wait(progress, StartupHook.Patience)) hasMissed = true;
            }
            if (hasMissed) StartupHook.Write("missed-collections");
        }
    }

    protected override void OnEventSourceCreated(EventSource source)
    {
        if (source.Name == StartupHook.RuntimeEvents) EnableEvents(source, EventLevel.Verbose, Collector);
    }

    protected override void OnEventWritten(EventWrittenEventArgs written)
    {
        long Field(string name) => Convert.ToInt64(written.Payload[written.PayloadNames.IndexOf(name)]);

        switch (written.EventId)
        {
            // One comes for about every 100 KB.
            case Allocated:
                size += Field("AllocationAmount64");
                break;
            case CollectionStarted:
                NotePeak();
                NoteCollection(Field("Count"));
                break;
            case SizesAfterCollection:
                // The program goes on allocating during a collection in the background.
                NotePeak();
                size = 0;
                foreach (string generation in Generations) size += Field(generation);
                break;
        }
    }

    void NotePeak()
    {
        if (size > peak)
        {
            peak = size;
            StartupHook.Write($"heap {peak}");
        }
    }

    void NoteCollection(long number)
    {
        lock (progress)
        {
            // The runtime drops events when its queue is full.
            if (lastCollection >= 0 && number != lastCollection + 1) hasMissed = true;
            lastCollection = number;
            Monitor.PulseAll(progress);
        }
    }
}

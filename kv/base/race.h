/* Marks the one race that is meant, so that ThreadSanitizer can treat every other as a bug. */
#ifndef KV_BASE_RACE_H
#define KV_BASE_RACE_H

#if defined(__SANITIZE_THREAD__)
#define RACES_ARE_WATCHED
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define RACES_ARE_WATCHED
#endif
#endif

/* Around reads that a writer may overlap, and whose result is thrown away if one did. */
#ifdef RACES_ARE_WATCHED
void AnnotateIgnoreReadsBegin(const char *file, int line);
void AnnotateIgnoreReadsEnd(const char *file, int line);
void AnnotateRWLockReleased(const char *file, int line, const volatile void *lock, long is_writer);
#define race_note_unlocked(lock) AnnotateRWLockReleased(__FILE__, __LINE__, lock, 1)
#define speculation_begin() AnnotateIgnoreReadsBegin(__FILE__, __LINE__)
#define speculation_end() AnnotateIgnoreReadsEnd(__FILE__, __LINE__)
#else
#define race_note_unlocked(lock) ((void)0)
#define speculation_begin() ((void)0)
#define speculation_end() ((void)0)
#endif

#endif

// A recording's chunks in a file, appended as it runs, so that a program that dies leaves them.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace gpuprof {

class Spool {
public:
    // These return 0 or an errno. After a failure the file keeps what it has.
    int create(const std::string& folder, const std::string& program);
    // Moves what has been recorded since the last call to the file, and then these facts, a JSON object.
    int append(const std::string& facts);

    [[nodiscard]] const std::string& path() const { return path_; }

private:
    std::string path_;
    size_t size_ = 0;
};

// Creates the file if it has no size yet. Returns 0 or an errno, and then the file is as it was.
int append_whole(const std::string& path, size_t size, const std::string& bytes);
std::string facts_chunk(const std::string& json);
std::string as_json(const std::string& text);
std::string as_json(const std::vector<std::string>& texts);

}  // namespace gpuprof
